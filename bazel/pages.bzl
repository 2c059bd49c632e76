"""Compiles the C++ in the manual, so that `./dev test` fails when a page is out of date."""

load("@rules_cc//cc:defs.bzl", "cc_library")

# A page's cpp blocks, in order, are one translation unit. One that follows "<!-- from FILE -->" is
# left out: tests/docs compares it with that file. A line "<!-- cpp: CODE -->" adds code that
# readers do not see, such as the function around a fragment.
_EXTRACT = r"""awk '
  /^```/ {
    inside = $$0 == "```cpp" && !quoted
    if (inside && !begun++) print "#include <amulet/amulet.hpp>"
    if (inside) print "#line", FNR + 1, "\"" FILENAME "\""
    next
  }
  /^<!-- cpp: .* -->$$/ { if (!begun++) print "#include <amulet/amulet.hpp>"; print substr($$0, 11, length($$0) - 14) }
  { quoted = /^<!-- from / }
  inside' $< > $@"""

def compiled_pages(name, pages):
    """A page without C++ gives an empty file, which costs nothing to compile."""
    for page in pages:
        native.genrule(name = page + "_code", srcs = [page], outs = [page + ".cpp"], cmd = _EXTRACT)
    cc_library(
        name = name,
        testonly = True,
        srcs = [page + ".cpp" for page in pages],
        copts = ["-std=c++20", "-O0", "-U_FORTIFY_SOURCE"],
        linkstatic = True,
        deps = ["//:mpi"],
    )
