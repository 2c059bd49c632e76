workspace(name = "amulet")

load("//bazel:deps.bzl", "amulet_deps")
load("//bazel:offline.bzl", "offline_repositories")

offline_repositories()

amulet_deps()
