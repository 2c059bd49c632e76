load("//bazel:rules.bzl", "amulet_layer")

# messages/, scheduler/, tasks/ and control/: the four parts of a PE, which call each other.
amulet_layer(
    name = "core",
    linkopts = ["-lxxhash"],
    visibility = [
        "//runtime/objects:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = ["//runtime/machine"],
)
