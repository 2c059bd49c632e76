load("//bazel:rules.bzl", "amulet_test", "joined_sources")

SRCS, SOURCES = joined_sources(
    name = "pup_test",
    testonly = True,
    srcs = glob(["*.cpp"]),
)

amulet_test(
    name = "pup_test",
    size = "small",
    srcs = SRCS + glob(["*.hpp"]),
    deps = SOURCES + [
        "//pup",
        "//tests/support:captured",
    ],
)
