#!/usr/bin/env -S python3 -B
"""Checks uts against the benchmark's published tree sizes."""

import unittest

from support import AppTest, values

T1 = "--shape fixed --b0 4 --depth 10 --seed 19"
T3 = "--shape binomial --b0 2000 --q 0.124875 --m 8 --seed 42"
SIZES = {T1: [4130071, 3305118, 10], T3: [4112897, 3599034, 1572], "": [1732, 1050, 6]}


def size(output):
    return [int(values(output)[name]) for name in ["nodes", "leaves", "depth"]]


class Uts(AppTest):
    app = "uts"

    def test_the_published_sizes_come_out_alone_and_on_threads(self):
        for tree, expected in SIZES.items():
            for flags in ["+p1", "+p3"]:
                with self.subTest(tree, flags=flags):
                    self.assertEqual(size(self.run_app(f"{tree} {flags}")), expected)

    def test_no_node_is_lost_when_work_is_stolen_under_chaos_or_between_processes(self):
        self.assertEqual(size(self.run_app(f"{T3} +p61 +simulate 1 +chaos 1")), SIZES[T3])
        self.assertEqual(size(self.launch(f"{T1} +p3", tcp=True)), SIZES[T1])

    def test_a_root_may_have_no_children(self):
        for tree in ["--b0 0", "--depth 0", "--shape BINOMIAL --b0 0"]:
            self.assertEqual(size(self.run_app(tree)), [1, 1, 0], tree)

    def test_bad_arguments_are_named(self):
        self.assert_refused({
            "--shape round": '--shape needs one of fixed, linear, binomial, not "round"',
            "--shape binomial --q 1.5": '--q needs a number from 0 to 1, not "1.5"',
            "--shape binomial --q nan": 'not "nan"',
            "--shape binomial --q 1": "never ends",
            "--q 0.1": "only to --shape binomial",
        })


if __name__ == "__main__":
    unittest.main()
