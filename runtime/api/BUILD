load("@rules_cc//cc:defs.bzl", "cc_library")
load("//bazel:rules.bzl", "amulet_layer")

amulet_layer(
    name = "api",
    exclude = [
        "compose.hpp",
        "eigen.hpp",
        "external.hpp",
        "moving.hpp",
        "mpi.hpp",
        "process.hpp",
        "with_mpi.hpp",
    ],
    visibility = [
        "//:__pkg__",
        "//comlib:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//runtime/balance",
        "//runtime/checkpoint",
        "//runtime/collectives",
        "//runtime/process",
        "//runtime/trace",
    ],
)

cc_library(
    name = "mpi_headers",
    hdrs = [
        "mpi.hpp",
        "with_mpi.hpp",
    ],
    include_prefix = "amulet",
    visibility = ["//:__pkg__"],
    deps = ["@mpi"],
)

cc_library(
    name = "optional_headers",
    hdrs = [
        "compose.hpp",
        "external.hpp",
        "moving.hpp",
        "process.hpp",
    ],
    include_prefix = "amulet",
    visibility = ["//:__pkg__"],
)

cc_library(
    name = "eigen_header",
    hdrs = ["eigen.hpp"],
    include_prefix = "amulet",
    visibility = ["//:__pkg__"],
    deps = ["@eigen"],
)
