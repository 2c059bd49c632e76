load("//bazel:rules.bzl", "amulet_binary")

amulet_binary(
    name = "balance_bench",
    srcs = ["balance_bench.cpp"],
    visibility = ["//visibility:public"],
    deps = [
        "//:amulet",
        "//apps/common",
    ],
)
