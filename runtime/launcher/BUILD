package(default_visibility = ["//visibility:public"])

exports_files(["amuletrun"])

filegroup(
    name = "modules",
    srcs = glob(["amulet_launcher/*.py"]),
)

filegroup(
    name = "amuletrun_files",
    srcs = [
        "amuletrun",
        ":modules",
    ],
)
