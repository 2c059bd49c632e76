load("@rules_cc//cc:defs.bzl", "cc_library")
load("//bazel:rules.bzl", "COPTS")

cc_library(
    name = "common",
    srcs = ["command_line.cpp"],
    hdrs = ["command_line.hpp"],
    copts = COPTS,
    linkopts = [
        "-lboost_program_options",
        "-lfmt",
    ],
    linkstatic = True,
    visibility = ["//apps:__subpackages__"],
)
