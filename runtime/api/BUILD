load("@rules_cc//cc:defs.bzl", "cc_library")
load("//bazel:rules.bzl", "amulet_layer")

amulet_layer(
    name = "api",
    exclude = ["mpi.hpp"],
    visibility = [
        "//:__pkg__",
        "//comlib:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//runtime/balance",
        "//runtime/checkpoint",
        "//runtime/collectives",
        "//runtime/trace",
    ],
)

cc_library(
    name = "mpi_header",
    hdrs = ["mpi.hpp"],
    include_prefix = "amulet",
    visibility = ["//:__pkg__"],
    deps = ["@mpi"],
)
