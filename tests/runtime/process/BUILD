load("//tests/runtime/api:runtime_test.bzl", "runtime_test")

runtime_test(
    name = "process_test",
    srcs = glob(["*_test.cpp"]),
    deps = ["//:mpi"],
)
