"""Runs the subject program, and knows what its traffic must be."""

import json
import os
import pathlib
import subprocess
import tempfile

SUBJECT = "tests/runtime/trace/subject"
UNDER_MPI = "tests/runtime/trace/subject_on_three_processes.sh"
AWKWARD = "</script><!--<img src=x> &amp; \"a\" 'b' \\ {é}"


def new_folder():
    return pathlib.Path(tempfile.mkdtemp(dir=os.environ["TEST_TMPDIR"]))


def run(*words):
    return subprocess.run([str(word) for word in words], capture_output=True, encoding="utf-8",
                          timeout=120, check=False)


class Watched:
    """A run with every output switched on."""

    def __init__(self, *words):
        folder = new_folder()
        self.page = folder / "report.html"
        result = run(*words, "+stats", "+stats-json", folder / "stats.json", "+report", self.page,
                     "+trace", folder / "trace.json")
        self.code, self.output, self.text = result.returncode, result.stdout, result.stderr
        assert self.page.exists(), self.text
        self.stats = json.loads((folder / "stats.json").read_bytes())
        self.trace = json.loads((folder / "trace.json").read_bytes())

    def named(self, table, name):
        (row,) = [row for row in self.stats[table] if row["name"] == name]
        return row

    def events(self, **fields):
        return [event for event in self.trace["traceEvents"] if fields.items() <= event.items()]


def known_matrix(pes, group_size=1):
    """The messages that Node::scatter sends, from group to group."""
    groups = -(-pes // group_size)
    matrix = [[0] * groups for _ in range(groups)]
    for pe in range(pes):
        for distance in range(4):
            to = (pe + distance) % pes
            matrix[pe // group_size][to // group_size] += 1 + (pe + 2 * distance) % 5
    return matrix
