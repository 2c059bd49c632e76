load("@rules_cc//cc:defs.bzl", "cc_library")
load("//bazel:rules.bzl", "COPTS", "amulet_binary", "joined_sources")

package(default_visibility = ["//visibility:public"])

BENCH_SRCS, BENCH_SOURCES = joined_sources("bench", [
    "collective_workloads.cpp",
    "costs_workload.cpp",
    "halo_workload.cpp",
    "main.cpp",
    "message_workloads.cpp",
    "object_workloads.cpp",
    "process_workloads.cpp",
])

WITH_THREAD_BENCH = [
    "loop_work.hpp",
    "wake_timer.hpp",
]

amulet_binary(
    name = "thread_bench",
    srcs = WITH_THREAD_BENCH + ["thread_bench.cpp"],
    copts = ["-fopenmp"],
    linkopts = [
        "-l:libomp.so.5",  # Any LLVM's will do, and a machine can have only one.
        "-lfmt",
        "-ltbb",
    ],
)

# A test runs this one on the simulator too.
cc_library(
    name = "exchange",
    srcs = ["exchange_workload.cpp"],
    hdrs = [
        "exchange_pattern.hpp",
        "workload.hpp",
    ],
    copts = COPTS,
    linkstatic = True,
    deps = ["//:amulet"],
)

amulet_binary(
    name = "bench",
    srcs = BENCH_SRCS + WITH_THREAD_BENCH,
    deps = BENCH_SOURCES + [
        ":exchange",
        "//:amulet",
    ],
)

amulet_binary(
    name = "scale_bench",
    srcs = ["scale_bench.cpp"],
    deps = ["//:amulet"],
)

amulet_binary(
    name = "mpi_bench",
    srcs = [
        "exchange_pattern.hpp",
        "mpi_bench.cpp",
    ],
    linkopts = ["-lfmt"],
    deps = ["@mpi"],
)

amulet_binary(
    name = "mpi_heat",
    srcs = ["mpi_heat.cpp"],
    copts = ["-ffp-contract=off"],
    linkopts = ["-lfmt"],
    deps = [
        "//apps/heat:patch",
        "@mpi",
    ],
)
