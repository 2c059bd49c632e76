load("//bazel:rules.bzl", "amulet_binary")

amulet_binary(
    name = "hello",
    srcs = ["hello.cpp"],
    visibility = ["//visibility:public"],
    deps = ["//:amulet"],
)
