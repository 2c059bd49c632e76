load("@rules_cc//cc:defs.bzl", "cc_library")
load("//bazel:rules.bzl", "amulet_binary")

cc_library(
    name = "two_level",
    hdrs = ["two_level.hpp"],
    visibility = ["//tests:__subpackages__"],
    deps = ["//:amulet"],
)

amulet_binary(
    name = "custom_strategy",
    srcs = ["custom_strategy.cpp"],
    visibility = ["//visibility:public"],
    deps = [":two_level"],
)
