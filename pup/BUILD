load("//bazel:rules.bzl", "amulet_layer")

amulet_layer(
    name = "pup",
    linkopts = [
        "-lboost_serialization",
        "-lfmt",
        "-rdynamic",  # A plug-in finds the program's runtime, and a backtrace its names.
    ],
    visibility = [
        "//runtime/machine:__pkg__",
        "//tests:__subpackages__",
    ],
)
