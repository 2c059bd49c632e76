load("@rules_cc//cc:defs.bzl", "cc_library")
load("//bazel:rules.bzl", "COPTS", "amulet_binary")

cc_library(
    name = "solver",
    srcs = [
        "block.hpp",
        "solver.cpp",
    ],
    hdrs = ["solver.hpp"],
    copts = COPTS + ["-ffp-contract=off"],
    linkstatic = True,
    deps = ["//:eigen"],
)

amulet_binary(
    name = "cg",
    srcs = [
        "cg.cpp",
        "matrix_file.hpp",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":solver",
        "//apps/common",
        "//apps/graph:reader",
    ],
)
