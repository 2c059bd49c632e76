load("//bazel:pages.bzl", "compiled_pages")

compiled_pages(
    name = "code",
    pages = glob(["*.md"]),
)

exports_files(["strategies.md"])
