load("//bazel:rules.bzl", "amulet_binary", "joined_sources")

GRAPH_SRCS, GRAPH_SOURCES = joined_sources("graph", [
    "edge_file.cpp",
    "graph.cpp",
    "layout.cpp",
    "rows.cpp",
])

amulet_binary(
    name = "graph",
    srcs = GRAPH_SRCS + [
        "edge.hpp",
        "edge_file.hpp",
        "layout.hpp",
        "part.hpp",
        "rows.hpp",
    ],
    linkopts = ["-lcsv"],
    visibility = ["//visibility:public"],
    deps = GRAPH_SOURCES + [
        "//:amulet",
        "//apps/common",
    ],
)
