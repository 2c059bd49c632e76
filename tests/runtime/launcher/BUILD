load("//bazel:rules.bzl", "amulet_binary")

amulet_binary(
    name = "stand_in",
    testonly = True,
    srcs = ["stand_in.cpp"],
    deps = [
        "//runtime/machine",
        "@mpi",
    ],
)
