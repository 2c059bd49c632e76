load("//bazel:rules.bzl", "amulet_test", "joined_sources")

SRCS, SOURCES = joined_sources(
    "scale_test",
    glob(["*.cpp"]),
    testonly = True,
)

# It replaces operator new, and so stands apart from the tests that the sanitizers run.
amulet_test(
    name = "scale_test",
    size = "medium",
    srcs = SRCS + ["heap.hpp"],
    deps = SOURCES + ["//tests/runtime/api:checks"],
)
