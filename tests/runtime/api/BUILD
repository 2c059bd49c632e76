load("@rules_cc//cc:defs.bzl", "cc_library")
load(":runtime_test.bzl", "runtime_test")

cc_library(
    name = "checks",
    testonly = True,
    hdrs = ["checks.hpp"],
    visibility = ["//tests/runtime:__subpackages__"],
    deps = ["//tests/support"],
)

runtime_test(
    name = "api_test",
    srcs = glob(["*_test.cpp"]),
    deps = ["//:mpi"],
)
