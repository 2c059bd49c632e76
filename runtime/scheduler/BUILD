load("//bazel:rules.bzl", "amulet_layer")

amulet_layer(
    name = "scheduler",
    linkopts = ["-lxxhash"],
    visibility = [
        "//runtime/objects:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = ["//runtime/machine"],
)
