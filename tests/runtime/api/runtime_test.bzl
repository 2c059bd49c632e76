"""One test binary, run alone and then as MPI processes over shared memory and over TCP."""

load("//bazel:mpi_test.bzl", "mpi_test")
load("//bazel:rules.bzl", "amulet_test", "joined_sources")

def runtime_test(name, srcs, deps = []):
    joined, sources = joined_sources(name, srcs, testonly = True)
    amulet_test(
        name = name,
        size = "medium",
        srcs = joined,
        visibility = ["//tests/runtime:__subpackages__"],
        deps = deps + sources + ["//tests/runtime/api:checks"],
    )
    mpi_test(
        name = name + "_on_one_host",
        size = "medium",
        args = ["--test-suite-exclude=alone"],
        binary = name,
        ranks = 3,
    )
    mpi_test(
        name = name + "_over_tcp",
        size = "medium",
        args = ["--test-suite-exclude=alone"],
        binary = name,
        env = {"AMULET_TEST_FLAGS": "+transport mpi"},
        tcp = True,
    )
