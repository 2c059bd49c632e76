#!/usr/bin/env python3
"""The statistics and the trace of programs whose traffic is known."""

import collections
import json
import re
import unittest

from support import AWKWARD, SUBJECT, UNDER_MPI, Watched, known_matrix, new_folder, run


def nanoseconds(microseconds):
    return round(1000 * microseconds)


def arrows(watched):
    """Pairs of slices: each arrow's send, and where it ends."""
    ends = collections.defaultdict(dict)
    events = watched.trace["traceEvents"]
    for owner, event in zip(events, events[1:]):
        if event["ph"] in "sf":
            assert (owner["ph"], owner["tid"], owner["ts"]) == ("X", event["tid"], event["ts"])
            assert event["ph"] not in ends[event["id"]]
            ends[event["id"]][event["ph"]] = owner
    return [(pair["s"], pair["f"]) for pair in ends.values()]


class KnownTraffic(unittest.TestCase):
    def check(self, pes, *words):
        with self.subTest(words):
            watched = Watched(*words, "known")
            self.assertEqual((watched.code, watched.output), (0, "done\n"), watched.text)
            self.check_stats(pes, watched)
            self.check_trace(pes, watched)
            self.check_nesting(watched)
            simulated = "+simulate" in words
            self.assertEqual(watched.stats["simulated"], simulated)
            self.assertEqual("modelled" in watched.text, simulated)
            self.assertEqual("modelled" in watched.events(name="process_name")[0]["args"]["name"],
                             simulated)

    def check_stats(self, pes, watched):
        stats = watched.stats
        matrix = known_matrix(pes, stats["group_size"])
        total = sum(map(sum, matrix))
        self.assertEqual(stats["traffic"]["direct_messages"], matrix)
        self.assertEqual(stats["forwarded"]["count"], 0)
        self.assertEqual(sum(map(sum, stats["traffic"]["messages"])), stats["messages"]["count"])
        self.assertEqual(stats["traffic"]["direct_bytes"], [[100 * n for n in r] for r in matrix])
        take, nap = watched.named("methods", "Node::take"), watched.named("methods", "Node::nap")
        self.assertEqual((take["calls"], take["messages"], take["bytes"], take["resumptions"]),
                         (total, total, 100 * total, 0))
        self.assertEqual((nap["calls"], nap["resumptions"]), (pes, 3 * pes))
        self.assertRegex(watched.text, rf" {total:,} +[\d.]+ \w+ +{total:,} .*  Node::take\n")
        self.assertEqual({region["name"]: region["count"] for region in stats["regions"]},
                         {AWKWARD: pes, "one peer": 4 * pes, "nap": pes})
        (hundreds,) = [size for size in stats["sizes"] if size["from"] <= 100 <= size["to"]]
        self.assertGreaterEqual(hundreds["count"], total)
        self.assertEqual(sum(size["bytes"] for size in stats["sizes"]), stats["messages"]["bytes"])
        self.assertEqual(len(re.findall(r"^ +\d+( +[\d.]+%){3}", watched.text, re.M)), pes)
        self.assertGreaterEqual(min(pe["idle"] for pe in stats["pes"]), 0)

    def check_trace(self, pes, watched):
        matrix = [[0] * pes for _ in range(pes)]
        for send, end in arrows(watched):
            self.assertLess(send["ts"], end["ts"])
            if end["name"] == "Node::take":
                to = end["tid"] - 1
                self.assertEqual(send["args"], {"method": "Node::take", "to": to, "bytes": 100})
                self.assertEqual(end["args"]["object"], f"Node[{to}]")
                matrix[send["tid"] - 1][to] += 1
        self.assertEqual(matrix, known_matrix(pes))
        stats = watched.stats
        self.assertEqual(len(watched.events(name="send")), stats["messages"]["count"])
        self.assertEqual(len(watched.events(name="bundle")), stats["packets"]["count"])
        self.assertEqual(len(watched.events(name=AWKWARD, ph="X")), pes)
        self.assertEqual([len(watched.events(name="nap", ph=phase)) for phase in "beX"],
                         [pes, pes, 0])
        self.assertEqual(watched.trace["otherData"]["dropped_events"], 0)
        busy = [0] * pes
        for event in watched.events(cat="call") + watched.events(cat="resumption"):
            busy[event["tid"] - 1] += nanoseconds(event["dur"])
        self.assertEqual(busy, [round(1e9 * pe["busy"]) for pe in stats["pes"]])

    def check_nesting(self, watched):
        stacks = collections.defaultdict(list)
        for event in watched.events(ph="X"):
            start, stack = nanoseconds(event["ts"]), stacks[event["tid"]]
            while stack and stack[-1] <= start:
                stack.pop()
            end = start + nanoseconds(event["dur"])
            self.assertTrue(not stack or end <= stack[-1], event)
            stack.append(end)

    def test_simulated(self):
        for seed, pes in enumerate([1, 2, 5, 13, 301]):
            self.check(pes, SUBJECT, f"+p{pes}", "+simulate", seed)
            self.check(pes, SUBJECT, f"+p{pes}", "+simulate", seed, "+chaos", seed)

    def test_on_threads(self):
        for pes in 1, 3:
            self.check(pes, SUBJECT, f"+p{pes}")

    def test_under_mpi(self):
        self.check(6, UNDER_MPI, "+ppn", 2)
        self.check(3, UNDER_MPI, "+transport", "mpi")


class Events(unittest.TestCase):
    def test_an_arrow_follows_a_forwarded_message_to_its_run(self):
        watched = Watched(SUBJECT, "rover", "+p3", "+simulate", 1)
        self.assertEqual([(send["tid"], end["tid"]) for send, end in arrows(watched)
                          if end["name"] == "Rover::find"], [(1, 3)])
        self.assertEqual(watched.named("methods", "Rover::find")["messages"], 1)
        self.assertEqual([watched.stats[kind]["count"] for kind in ("forwarded", "migrations")],
                         [1, 1])
        self.assertEqual([(e["tid"], e["args"]["to"]) for e in watched.events(name="migration")],
                         [(2, 2)])
        self.assertTrue(watched.events(name="unbundle"))
        # The first of the two was sent before the array existed.
        self.assertEqual(watched.stats["traffic"]["direct_messages"][0], [0, 2, 0])

    def test_balancings_are_shown_as_the_program_saw_them(self):
        for words in [SUBJECT, "+p4", "+simulate", 1], [SUBJECT, "+p4"]:
            watched = Watched(*words, "uneven", 70)
            first = watched.stats["balancings"][0]
            self.assertEqual([round(load / 1000) for load in first["before"] + first["after"]],
                             [4, 0, 0, 0, 1, 1, 1, 1])
            self.assertRegex(watched.text, r" 4\.00 +1\.00 +3 +0  refine\n")
            moved = [int(line) for line in watched.output.split()[:-1]]
            self.assertEqual([each["moved"] for each in watched.stats["balancings"]],
                             moved[:32] + moved[-32:])
            self.assertEqual(watched.stats["balancings_omitted"], 6)
            self.assertEqual(watched.stats["migrations"]["count"], sum(moved))

    def test_large_broadcasts_show_in_the_buffers_and_the_hints(self):
        stats = Watched(SUBJECT, "large", "+p8", "+simulate", 1).stats
        self.assertEqual([hint["topic"] for hint in stats["hints"]], ["pipeline"])
        self.assertGreaterEqual(stats["pes"][0]["queue_peak"], 1 << 20)

    def test_the_pool_has_a_mark(self):
        self.assertGreater(Watched(SUBJECT, "known", "+p2", "+simulate", 1).stats["pes"][0]
                           ["pool_peak"], 0)

    def test_region_names_are_bounded(self):
        watched = Watched(SUBJECT, "names")
        self.assertEqual(len(watched.stats["regions"]), 257)
        self.assertEqual(watched.named("regions", "(other regions)")["count"], 1000 - 256)

    def test_a_truncated_trace_keeps_both_ends_and_says_so(self):
        watched = Watched(SUBJECT, "ring", 30000, "+p2", "+simulate", 1, "+trace-limit", "1M")
        self.assertEqual(watched.named("methods", "Node::hop")["calls"], 30000)
        self.assertLess(len(watched.events(name="Node::hop")), 30000 / 2)
        self.assertGreater(watched.trace["otherData"]["dropped_events"], 0)
        self.assertEqual(len(watched.events(cat="truncated", ph="b")), 2)
        self.assertTrue(watched.events(name="Node::ready"))
        self.assertGreater(watched.events(name="Node::hop")[-1]["ts"],
                           0.99e6 * watched.stats["seconds"])
        self.assertTrue(arrows(watched))
        enough = re.search(r"truncated.*\+trace-limit (\d+M)", watched.text)[1]
        whole = Watched(SUBJECT, "ring", 30000, "+p2", "+simulate", 1, "+trace-limit", enough)
        self.assertEqual(len(whole.events(name="Node::hop")), 30000)

    def test_a_failed_job_leaves_its_trace(self):
        for words in [SUBJECT, "+p3", "+simulate", 1], [SUBJECT, "+p3"], [UNDER_MPI]:
            with self.subTest(words):
                stuck = Watched(*words, "deadlock")
                self.assertEqual(stuck.code, 1)
                self.assertIn("deadlock", stuck.events(cat="error")[0]["args"]["error"])
                self.assertEqual([e["tid"] for e in stuck.events(name="stuck")], [3, 3])
                failed = Watched(*words, "error")
                self.assertEqual(failed.code, 1)
                self.assertIn(AWKWARD, failed.stats["error"])
                self.assertEqual([e["tid"] for e in failed.events(name="Node::fail")], [3])


class Files(unittest.TestCase):
    def refused(self, message, *words):
        result = run(*words, "known")
        self.assertEqual((result.returncode, result.stdout), (2, ""))
        self.assertIn(message, result.stderr)

    def test_an_unwritable_path_is_refused_at_the_start(self):
        folder = new_folder()
        for flag in "+trace", "+report", "+stats-json":
            self.refused(f'{flag} cannot write "{folder}/no/x": No such file', SUBJECT, flag,
                         folder / "no/x")
        self.refused("Is a directory", UNDER_MPI, "+trace", folder)

    def test_a_refusal_loses_nothing_and_leaves_nothing(self):
        folder = new_folder()
        (folder / "input").write_text("precious")
        (folder / "old").write_text("{}")
        self.refused("holds something else", SUBJECT, "+stats-json", folder / "old", "+report",
                     folder / "new", "+trace", folder / "input")
        self.refused("the same file", SUBJECT, "+trace", folder / "x", "+report", f"{folder}/./x")
        self.assertEqual({path.name: path.read_text() for path in folder.iterdir()},
                         {"input": "precious", "old": "{}"})

    def test_an_earlier_output_is_replaced(self):
        path = new_folder() / "stats.json"
        for pes in 5, 1:
            run(SUBJECT, "known", f"+p{pes}", "+simulate", 1, "+stats-json", path)
            self.assertEqual(len(json.loads(path.read_bytes())["pes"]), pes)

    def test_a_full_disk_fails_the_job_and_spares_the_other_files(self):
        path = new_folder() / "trace.json"
        result = run(SUBJECT, "known", "+report", "/dev/full", "+trace", path)
        self.assertEqual(result.returncode, 1)
        self.assertIn("No space left", result.stderr)
        self.assertTrue(json.loads(path.read_bytes())["traceEvents"])

    def test_nothing_is_said_unless_asked(self):
        result = run(SUBJECT, "known", "+p2")
        self.assertEqual((result.returncode, result.stdout, result.stderr), (0, "done\n", ""))


if __name__ == "__main__":
    unittest.main()
