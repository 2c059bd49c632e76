load("//bazel:rules.bzl", "amulet_binary")

amulet_binary(
    name = "uts",
    srcs = [
        "tree.hpp",
        "uts.cpp",
    ],
    linkopts = ["-lcrypto"],
    local_defines = ["OPENSSL_API_COMPAT=10101"],  # For SHA1_Init; see tree.hpp.
    visibility = ["//visibility:public"],
    deps = [
        "//:amulet",
        "//apps/common",
    ],
)
