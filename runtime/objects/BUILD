load("//bazel:rules.bzl", "amulet_layer")

amulet_layer(
    name = "objects",
    visibility = [
        "//runtime/collectives:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = ["//runtime:core"],
)
