"""The three kinds of C++ target in this project: a layer, a program and a test."""

load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library", "cc_test")

COPTS = ["-std=c++20", "-Wall", "-Wextra"]

def amulet_layer(name, **kwargs):
    """A library made of its folder's sources. Its headers are included as amulet/PATH."""
    cc_library(
        name = name,
        srcs = native.glob(["**/*.cpp"], allow_empty = True),
        hdrs = native.glob(["**/*.hpp"]),
        copts = COPTS,
        include_prefix = "amulet",
        strip_include_prefix = "/",
        linkstatic = True,
        **kwargs
    )

def amulet_binary(name, copts = [], **kwargs):
    cc_binary(name = name, copts = COPTS + copts, **kwargs)

def amulet_test(name, deps = [], copts = [], **kwargs):
    """A doctest binary. Its own code is not optimized, which halves the time to compile it."""
    cc_test(
        name = name,
        copts = COPTS + ["-O0", "-U_FORTIFY_SOURCE"] + copts,
        deps = deps + ["//tests:doctest_main"],
        linkstatic = True,
        **kwargs
    )
