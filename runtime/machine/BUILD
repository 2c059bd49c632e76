load("//bazel:rules.bzl", "amulet_layer")

amulet_layer(
    name = "machine",
    linkopts = ["-pthread"],
    visibility = [
        "//runtime:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//pup",
        "@hwloc",
        "@mpi",
    ],
)
