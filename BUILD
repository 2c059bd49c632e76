load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library")

package(default_visibility = ["//visibility:public"])

# <amulet/amulet.hpp>
cc_library(
    name = "amulet",
    hdrs = ["amulet.hpp"],
    include_prefix = "amulet",
    deps = [
        "//comlib",
        "//runtime/api",
    ],
)

# <amulet/mpi.hpp>, for a program that calls MPI itself.
cc_library(
    name = "mpi",
    deps = [
        ":amulet",
        "//runtime/api:mpi_header",
    ],
)

# The same code as a shared library, for the installed package.
cc_binary(
    name = "libamulet.so",
    linkopts = ["-Wl,-soname,libamulet.so"],
    linkshared = True,
    deps = [":amulet"],
)
