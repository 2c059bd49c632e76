load("//bazel:rules.bzl", "amulet_binary")

amulet_binary(
    name = "coupled",
    srcs = [
        "coupled.cpp",
        "rows.hpp",
        "solver.hpp",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//:mpi",
        "//apps/common",
    ],
)
