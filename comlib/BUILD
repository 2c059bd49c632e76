load("//bazel:rules.bzl", "amulet_layer")

amulet_layer(
    name = "comlib",
    visibility = [
        "//:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = ["//runtime/api"],
)
