load("@rules_cc//cc:defs.bzl", "cc_library")
load("//bazel:rules.bzl", "COPTS")

cc_library(
    name = "captured",
    testonly = True,
    hdrs = ["captured.hpp"],
    visibility = ["//tests:__subpackages__"],
    deps = ["//tests:doctest_main"],
)

cc_library(
    name = "support",
    testonly = True,
    srcs = ["jobs.cpp"],
    hdrs = ["jobs.hpp"],
    copts = COPTS + [
        "-O0",
        "-U_FORTIFY_SOURCE",
    ],
    linkstatic = True,
    visibility = ["//tests:__subpackages__"],
    deps = [
        ":captured",
        "//:amulet",
        "//tests:doctest_main",
    ],
)
