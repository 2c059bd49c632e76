load("//bazel:rules.bzl", "amulet_test")
load(":headers.bzl", "headers")

headers(
    name = "headers",
    library = "//:amulet",
)

sh_test(
    name = "misuse_test",
    size = "small",
    srcs = ["misuse_test.sh"],
    args = ["$(location misuse.cpp)"],
    data = [
        "misuse.cpp",
        ":headers",
    ],
)

amulet_test(
    name = "twins_test",
    size = "small",
    srcs = [
        "other_twin.cpp",
        "twin.hpp",
        "twins_test.cpp",
    ],
    deps = ["//runtime/api"],
)
