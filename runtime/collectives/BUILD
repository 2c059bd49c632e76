load("//bazel:rules.bzl", "amulet_layer")

amulet_layer(
    name = "collectives",
    visibility = [
        "//runtime/api:__pkg__",
        "//runtime/balance:__pkg__",
        "//runtime/checkpoint:__pkg__",
        "//runtime/trace:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = ["//runtime/objects"],
)
