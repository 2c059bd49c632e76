load("@rules_cc//cc:defs.bzl", "cc_library")
load("//bazel:rules.bzl", "amulet_layer")

amulet_layer(
    name = "trace",
    visibility = [
        "//runtime/api:__pkg__",
        "//runtime/process:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        ":page",
        "//runtime/collectives",
    ],
)

# Each file becomes a raw string literal, for report.cpp to include.
[genrule(
    name = "quote_" + source.replace(".", "_"),
    srcs = ["page/" + source],
    outs = [source + ".inc"],
    cmd = "(printf 'R\"page('; cat $<; echo ')page\"') > $@",
) for source in [
    "report.html",
    "report.css",
    "report.js",
]]

cc_library(
    name = "page",
    textual_hdrs = [
        "report.css.inc",
        "report.html.inc",
        "report.js.inc",
    ],
)
