"""The system libraries, for MODULE.bazel. WORKSPACE must not load this: Bazel 4 has no modules."""

load(":deps.bzl", "amulet_deps")

system_libraries = module_extension(implementation = lambda _: amulet_deps())
