load("//bazel:rules.bzl", "amulet_layer")

amulet_layer(
    name = "process",
    visibility = [
        "//runtime/api:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = ["//runtime/trace"],
)
