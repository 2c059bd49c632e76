load("//bazel:rules.bzl", "amulet_binary")

amulet_binary(
    name = "checkpoint_bench",
    srcs = ["checkpoint_bench.cpp"],
    visibility = ["//visibility:public"],
    deps = [
        "//:amulet",
        "//apps/common",
    ],
)
