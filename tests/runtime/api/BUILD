load("@rules_cc//cc:defs.bzl", "cc_library")
load("//bazel:mpi_test.bzl", "mpi_test")
load(":runtime_test.bzl", "runtime_test")

cc_library(
    name = "checks",
    testonly = True,
    hdrs = ["checks.hpp"],
    visibility = ["//tests:__subpackages__"],
    deps = ["//tests/support"],
)

runtime_test(
    name = "api_test",
    srcs = glob(["*_test.cpp"]),
    deps = ["//:mpi"],
)

mpi_test(
    name = "finalize_with_a_runtime_in_scope",
    size = "small",
    args = [
        "--no-skip",
        "--test-suite=last",
        "--test-case=finalize*",
    ],
    binary = "api_test",
)

mpi_test(
    name = "unwinding_past_a_runtime",
    size = "small",
    args = [
        "--no-skip",
        "--test-suite=last",
        "--test-case=unwinding*",
    ],
    binary = "api_test",
    fails_with = "caught the program's own trouble",
)
