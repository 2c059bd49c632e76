load("//bazel:rules.bzl", "amulet_binary")

amulet_binary(
    name = "strategy_table",
    srcs = ["strategy_table.cpp"],
    visibility = ["//visibility:public"],
    deps = ["//:amulet"],
)
