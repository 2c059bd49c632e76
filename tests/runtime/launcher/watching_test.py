#!/usr/bin/env -S python3 -B
"""From the bytes of a job's standard error to the verdict on it, on a clock that the test turns."""

import unittest

import support  # noqa: F401

from amulet_launcher.layout import Layout
from amulet_launcher.reports import Report, ReportFilter
from amulet_launcher.watch import Cause, Watch


class Filtering(unittest.TestCase):
    def filtered(self, *chunks):
        reports = ReportFilter()
        parts = [reports.feed(chunk) for chunk in chunks]
        return (b"".join(text for text, _ in parts) + reports.held,
                [report for _, heard in parts for report in heard])

    def test_reports_come_out_and_all_else_stays_wherever_the_stream_is_cut(self):
        stream = b"50%\r\036amulet 1 alive 2\n\xff\036x\n\036amulet 0 exited 3\nend\036"
        for cut in range(len(stream)):
            self.assertEqual(self.filtered(stream[:cut], stream[cut:]),
                             (b"50%\r\xff\036x\nend\036", [(1, "alive", 2), (0, "exited", 3)]), cut)

    def test_an_unfinished_line_is_not_held_back(self):
        self.assertEqual(ReportFilter().feed(b"working... "), (b"working... ", []))

    def test_a_report_inside_another_and_a_launchers_label_leave_no_trace(self):
        self.assertEqual(self.filtered(b"\036amul", b"\036amulet 1 alive 2\net 0 exited 0\n"),
                         (b"", [(1, "alive", 2), (0, "exited", 0)]))
        for label in [b"[1,0]<stderr>:", b"[job@1,0]<stderr>: ", b"[0] ", b" 0: "]:
            self.assertEqual(self.filtered(label + b"\036amulet 0 alive 2\n")[0], b"")


class Verdicts(unittest.TestCase):
    def setUp(self):
        self.watch = Watch(Layout({"a": 2, "b": 1}, 1), silence=8, start_limit=60)

    def hear(self, event, number, processes=(0, 1, 2)):
        for process in processes:
            self.watch.hear(Report(process, event, number))

    def beat(self, seconds, processes):
        for _ in range(seconds):
            self.hear("alive", 3, processes)
            self.watch.wait(1)

    def verdict(self, status):
        ending = self.watch.ending(status)
        return ending.cause, ending.code, ending.hosts

    def test_success_needs_word_from_every_process(self):
        self.hear("finished", 0, [0, 1])
        self.hear("exited", 0, [0, 1])
        self.assertEqual(self.verdict(0), (Cause.FAILED, 69, ()))
        self.hear("finished", 0, [2])
        self.assertEqual(self.verdict(0), (Cause.FINISHED, 0, ()))

    def test_the_programs_code_stands_even_if_it_looks_like_a_kill(self):
        self.hear("finished", 137)
        self.hear("exited", 137, [0])
        self.assertEqual(self.verdict(137), (Cause.FINISHED, 137, ()))

    def test_code_256_does_not_become_success(self):
        self.hear("finished", 256)
        self.hear("exited", 0)
        self.assertEqual(self.verdict(0), (Cause.FINISHED, 1, ()))

    def test_a_failure_after_the_runtime_has_finished_counts(self):
        self.hear("finished", 0)
        self.hear("exited", 0, [0, 1])
        self.hear("exited", 23, [2])
        self.assertEqual(self.verdict(0), (Cause.FINISHED, 23, ()))

    def test_the_first_death_is_the_cause(self):
        self.hear("exited", 137, [2])
        self.hear("exited", 134, [0])
        self.assertEqual(self.verdict(134), (Cause.LOST, 137, ("b",)))
        self.setUp()
        self.hear("exited", 139, [0])
        self.hear("exited", 137, [2])
        self.assertEqual(self.verdict(137), (Cause.FAILED, 139, ()))

    def test_a_host_is_lost_when_all_its_processes_fall_silent(self):
        self.beat(1, [0, 1, 2])
        self.beat(600, [1, 2])
        self.beat(7, [1])
        self.assertFalse(self.watch.hopeless)
        self.beat(1, [1])
        self.assertTrue(self.watch.hopeless)
        self.assertEqual(self.verdict(0), (Cause.LOST, 69, ("b",)))

    def test_silence_before_the_runtime_starts_and_after_it_ends_is_no_loss(self):
        self.hear("started", 0)
        self.watch.wait(600)
        self.beat(1, [0, 1, 2])
        self.hear("finished", 0)
        self.watch.wait(600)
        self.assertFalse(self.watch.hopeless)

    def test_a_start_that_never_comes_is_given_up(self):
        self.watch.wait(59)
        self.assertFalse(self.watch.hopeless)
        self.watch.wait(2)
        self.assertEqual(self.verdict(1), (Cause.LOST, 69, ()))


if __name__ == "__main__":
    unittest.main()
