load("//bazel:rules.bzl", "amulet_binary")

amulet_binary(
    name = "nbody",
    srcs = glob([
        "*.cpp",
        "*.hpp",
    ]),
    copts = [
        "-ffp-contract=off",  # Fused and plain arithmetic round differently.
        "-fno-math-errno",  # Lets square roots use vector instructions.
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//:amulet",
        "//apps/common",
    ],
)
