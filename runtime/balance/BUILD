load("//bazel:rules.bzl", "amulet_layer")

amulet_layer(
    name = "balance",
    linkopts = ["-lmetis"],
    visibility = [
        "//runtime/api:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = ["//runtime/collectives"],
)
