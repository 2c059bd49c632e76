load("//bazel:rules.bzl", "amulet_binary")

amulet_binary(
    name = "amr",
    srcs = [
        "amr.cpp",
        "block.hpp",
        "cells.hpp",
        "quad.hpp",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//:amulet",
        "//apps/common",
    ],
)
