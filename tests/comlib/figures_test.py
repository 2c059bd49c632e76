#!/usr/bin/env -S python3 -B
"""Checks the figures that strategies report, and the bounds on their simulated costs."""

import json
import re
import subprocess
import sys
import tempfile
import unittest
from collections import namedtuple
from pathlib import Path

APPS = Path(sys.argv[0]).absolute().parents[2] / "apps"  # Under Bazel, in the runfiles tree.

Cell = namedtuple("Cell", "microseconds messages buffers")


def run(app, *words):
    done = subprocess.run([APPS / app / app, *words], capture_output=True, text=True, timeout=280)
    assert done.returncode == 0, done.stderr
    return done


class Stats(unittest.TestCase):
    def greet(self, strategy):
        """Each of 16 PEs sends 4 bytes to each. Gives +stats, its JSON and the relay events."""
        with tempfile.TemporaryDirectory() as folder:
            stats, trace = Path(folder, "stats"), Path(folder, "trace")
            done = run("custom_strategy", "+p16", "+simulate=1", "+via", f"greetings={strategy}",
                       "+stats", "+stats-json", stats, "+trace", trace)
            self.assertEqual(done.stdout, "greetings 256\n")
            events = json.loads(trace.read_text())["traceEvents"]
            return (done.stderr, json.loads(stats.read_text()),
                    [event for event in events if event["name"] == "relay"])

    def test_messages_bytes_and_hops_are_counted_and_each_bundle_is_traced(self):
        # The hops from one PE to the other 15, and the number of links in the whole job.
        for strategy, hops, links in [("direct", 15, 16 * 15),
                                      ("streaming:router=mesh2d", 6 + 9 * 2, 16 * 6),
                                      ("streaming:router=hypercube", 32, 16 * 4),
                                      ("two_level", 6 + 9 * 2, 16 * 3 + 16 * 3)]:
            with self.subTest(strategy):
                text, stats, relays = self.greet(strategy)
                [used] = stats["strategies"]
                kind = strategy.split(":")[0]
                self.assertEqual([used[key] for key in "name kind messages bytes hops".split()],
                                 ["greetings", kind, 256, 1024, 16 * hops])
                self.assertRegex(text, rf"\n +256 +1\S* \S+ +{16 * hops} +{used['bundles']} .*"
                                       rf"greetings: {kind}\n")
                sent = {"count": used["bundles"], "bytes": used["bundle_bytes"]}
                self.assertEqual(stats["relayed"], sent)
                self.assertEqual({"count": len(relays),
                                  "bytes": sum(event["args"]["bytes"] for event in relays)}, sent)
                self.assertEqual(len({(event["pid"], event["tid"], event["args"]["to"])
                                      for event in relays}), links)

    def test_fill_is_a_bundles_size_over_its_set_size(self):
        # A record has a header of 16 bytes, and the 4 padded to 16. A bundle puts a run's header
        # before it, and +trace a mark.
        for strategy, size, fill in [("streaming:bytes=256", 64, "25%"),
                                     ("streaming:bytes=1", 64, "100%"), ("direct", 32, "-")]:
            with self.subTest(strategy):
                self.assertRegex(self.greet(strategy)[0], rf" 240 +{size} B +{fill}  greetings")

    def test_methods_and_the_total_count_the_same_by_any_strategy(self):
        def counts(strategy):
            stats = self.greet(strategy)[1]
            rows = {row["name"]: (row["messages"], row["bytes"]) for row in stats["methods"]}
            self.assertEqual(sum(count for count, _ in rows.values()), stats["messages"]["count"])
            return rows

        plain = counts("none")
        self.assertEqual(plain["Greeter::hear"], (256, 1024))
        for strategy in ["direct", "streaming:router=hypercube", "each_to_many:router=mesh2d",
                         "tree", "pipeline", "two_level"]:
            with self.subTest(strategy):
                self.assertEqual(counts(strategy), plain)

    def test_auto_says_what_it_chose(self):
        self.assertRegex(self.greet("auto")[0], "greetings: auto; none: no other kind could")


def tables(*words):
    """For each table, its rows' cells by strategy."""
    return [{row: [Cell(*map(float, cell.split("/"))) for cell in cells.split("|")]
             for row, cells in re.findall(r"^\| `(.*)` \|(.*)\|$", text, re.MULTILINE)}
            for text in run("strategy_table", *words).stdout.split("\n\n")[1:-1]]


class Simulated(unittest.TestCase):
    """The times are the simulator's, and so the same on every machine."""

    def test_auto_is_within_a_tenth_of_the_best_fixed_choice(self):
        found = tables("64")
        self.assertEqual(len(found), 5)
        for table in found:
            [auto] = table.pop("auto")
            best = min(cell.microseconds for [cell] in table.values())
            self.assertLessEqual(auto.microseconds, 1.1 * best, table)

    def test_a_pipelined_broadcast_takes_at_most_three_transfers(self):
        [table] = tables("large_broadcast", "4096", "pipeline")
        one_transfer = (16 << 20) / 10e9 * 1e6
        self.assertLessEqual(table["pipeline"][0].microseconds, 3 * one_transfer)

    def test_a_mesh_all_to_all_sends_one_bundle_to_each_pe_of_its_row_and_column(self):
        row = "each_to_many:router=mesh2d"
        [table] = tables("small_all_to_all", "64", "1024", row)
        self.assertEqual([cell.messages for cell in table[row]], [2 * 7, 2 * 31])


if __name__ == "__main__":
    unittest.main()
