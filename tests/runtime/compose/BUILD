load("//tests/runtime/api:runtime_test.bzl", "runtime_test")

runtime_test(
    name = "compose_test",
    srcs = glob(["*_test.cpp"]),
    deps = ["//:eigen"],
)
