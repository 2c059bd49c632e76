load("//bazel:rules.bzl", "amulet_binary")

amulet_binary(
    name = "fft",
    srcs = [
        "fft.cpp",
        "problem.hpp",
        "transforms.hpp",
    ],
    linkopts = ["-lfftw3"],
    visibility = ["//visibility:public"],
    deps = [
        "//:amulet",
        "//apps/common",
    ],
)
