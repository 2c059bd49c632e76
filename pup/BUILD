load("//bazel:rules.bzl", "amulet_layer")

amulet_layer(
    name = "pup",
    linkopts = [
        "-lboost_serialization",
        "-lfmt",
    ],
    visibility = [
        "//runtime/machine:__pkg__",
        "//tests:__subpackages__",
    ],
)
