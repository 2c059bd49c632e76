load("//bazel:mpi_test.bzl", "mpi_test")
load("//tests/runtime/api:runtime_test.bzl", "runtime_test")

runtime_test(
    name = "scheduler_test",
    srcs = glob(["*_test.cpp"]),
    deps = ["//tests/runtime/machine:support"],
)

mpi_test(
    name = "past_two_gibibytes",
    size = "medium",
    args = [
        "--no-skip",
        "'--test-case=2 GiB*'",
    ],
    binary = ":scheduler_test",
    tags = ["manual"],  # It needs about 10 GiB of memory.
)
