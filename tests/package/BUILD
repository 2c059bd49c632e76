load("//bazel:rules.bzl", "amulet_binary")

# Built here too, so that it is linted and cannot go stale unnoticed.
amulet_binary(
    name = "sum",
    srcs = ["consumer/sum.cpp"],
    copts = [
        "-O0",
        "-U_FORTIFY_SOURCE",
    ],
    deps = ["//:amulet"],
)
