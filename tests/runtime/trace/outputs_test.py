#!/usr/bin/env python3
"""The statistics and the trace of programs whose traffic is known."""

import collections
import json
import os
import re
import unittest

from support import AWKWARD, SUBJECT, UNDER_MPI, Watched, known_matrix, new_folder, run


def nanoseconds(microseconds):
    return round(1000 * microseconds)


def arrows(watched):
    """Pairs of slices: each arrow's send, and where it ends."""
    ends = collections.defaultdict(dict)
    for event in watched.events(ph="X"):
        if "bind_id" in event:
            (way,) = {"flow_out", "flow_in"} & event.keys()
            assert way not in ends[event["bind_id"]], event
            ends[event["bind_id"]][way] = event
    return [(pair["flow_out"], pair["flow_in"]) for pair in ends.values()]


def check_importable(watched):
    """What Perfetto's importer needs if it is to drop nothing, and to draw what was meant."""
    stacks, starts = collections.defaultdict(list), {}
    slices = watched.events(ph="X") + watched.events(ph="i", s="t")
    for event in sorted(slices, key=lambda each: each["ts"]):
        start, stack = nanoseconds(event["ts"]), stacks[event["tid"]]
        # It stacks the events of one moment, and drops those past a depth of 512.
        assert start > starts.get(event["tid"], -1), event
        starts[event["tid"]] = start
        while stack and stack[-1] <= start:
            stack.pop()
        end = start + nanoseconds(event.get("dur", 0))
        assert start <= end and (not stack or end <= stack[-1]), event
        assert not stack or event["cat"] not in ("call", "resumption"), event
        stack.append(end)
    for send, end in arrows(watched):
        assert send["name"] == "send" and send["ts"] < end["ts"], (send, end)
    begins, ends = [{event.get("id") or event["id2"]["local"]: event["ts"]
                     for event in watched.events(ph=phase)}
                    for phase in "be"]
    assert begins.keys() == ends.keys() and all(begins[key] <= ends[key] for key in begins)
    assert stacks.keys() <= {event["tid"] for event in watched.events(name="thread_name")}


class KnownTraffic(unittest.TestCase):
    def check(self, pes, *words):
        with self.subTest(words):
            watched = Watched(*words, "known")
            self.assertEqual((watched.code, watched.output), (0, "done\n"), watched.text)
            self.check_stats(pes, watched)
            self.check_trace(pes, watched)
            check_importable(watched)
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
        self.assertEqual(watched.trace["metadata"]["dropped_events"], 0)
        busy = [0] * pes
        for event in watched.events(cat="call") + watched.events(cat="resumption"):
            busy[event["tid"] - 1] += nanoseconds(event["dur"])
        self.assertEqual(busy, [round(1e9 * pe["busy"]) for pe in stats["pes"]])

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

    def test_scopes_waits_for_the_outside_and_helping_are_shown(self):
        watched = Watched(SUBJECT, "outside", "+p2")
        check_importable(watched)
        for name in ["finish", "Cache fetch", "an ExternalPromise", "offload", "until"]:
            self.assertEqual(len(watched.events(name=name, ph="b")), 1, name)
        self.assertEqual([event["tid"] for event in watched.events(name="parallel_for")],
                         [watched.events(name="thread_name")[1]["tid"]])

    def test_the_sends_of_one_simulated_method_are_told_apart(self):
        watched = Watched(SUBJECT, "burst", "+p2", "+simulate", 1)
        check_importable(watched)
        self.assertEqual(sum(end["name"] == "Node::drip" for _, end in arrows(watched)), 10000)

    def test_a_strategy_shows_its_figures_and_its_relays(self):
        for words in [SUBJECT, "+p4", "+simulate", 1], [SUBJECT, "+p4"]:
            with self.subTest(words):
                watched = Watched(*words, "streamed")
                check_importable(watched)
                used = watched.named("strategies", "mirror")
                self.assertEqual((used["kind"], used["messages"], used["hops"]),
                                 ("streaming", 40, 80))
                self.assertRegex(watched.text, r" 40 .* 80 .*  mirror: streaming\n")
                self.assertEqual(watched.named("methods", "Node::drip")["calls"], 40)
                relays = watched.events(name="relay")
                self.assertEqual([len(relays), watched.stats["relayed"]["count"]],
                                 [used["bundles"]] * 2)
                self.assertEqual({(e["tid"] - 1) ^ e["args"]["to"] for e in relays}, {1, 2})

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

    @unittest.skipIf("UNDER_ASAN" in os.environ, "AddressSanitizer turns the pool off")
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
        self.assertGreater(watched.trace["metadata"]["dropped_events"], 0)
        self.assertEqual(len(watched.events(cat="truncated", ph="b")), 2)
        self.assertTrue(watched.events(name="Node::ready"))
        self.assertGreater(watched.events(name="Node::hop")[-1]["ts"],
                           0.99e6 * watched.stats["seconds"])
        check_importable(watched)
        self.assertIn("(truncated)", watched.events(name="process_name")[0]["args"]["name"])
        hops = [end for _, end in arrows(watched) if end["name"] == "Node::hop"]
        self.assertAlmostEqual(len(hops), len(watched.events(name="Node::hop")), delta=50)
        enough = re.search(r"truncated.*\+trace-limit (\d+M)", watched.text)[1]
        whole = Watched(SUBJECT, "ring", 30000, "+p2", "+simulate", 1, "+trace-limit", enough)
        self.assertEqual(len(whole.events(name="Node::hop")), 30000)

    def test_a_trace_of_threads_or_processes_says_that_it_is_truncated(self):
        for words in [SUBJECT, "+p3"], [UNDER_MPI]:
            with self.subTest(words):
                watched = Watched(*words, "burst", "+trace-limit", "1M")
                check_importable(watched)
                dropped = watched.trace["metadata"]["dropped_events"]
                self.assertIn(f"the trace is truncated: {dropped:,} events", watched.text)
                self.assertLessEqual({1, 3}, {e["tid"] for e in watched.events(cat="truncated")})
                self.assertEqual(watched.named("methods", "Node::drip")["calls"], 10000)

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
                check_importable(stuck)
                check_importable(failed)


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
