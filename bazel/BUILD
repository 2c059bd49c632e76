config_setting(
    name = "x86_64",
    values = {"cpu": "k8"},
    visibility = ["//visibility:public"],
)
