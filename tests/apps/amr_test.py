#!/usr/bin/env -S python3 -B
"""Checks that amr conserves mass and follows the exact solution while its mesh changes."""

import math
import re
import unittest

from support import AppTest, values

PROBLEM = "--levels 4 --steps 72"
# The background, the disc and the hill.
MASS = 0.1 + math.pi * 0.125 ** 2 + 0.2 ** 2 * (math.pi / 2 - 2 / math.pi)


def results(output):
    return re.sub(r"(seconds|moved) .*\n", "", output)


class Amr(AppTest):
    app = "amr"

    def test_mass_is_conserved_while_blocks_split_and_merge(self):
        output = self.run_app("--levels 4 --steps 640")
        masses = [float(mass) for mass in re.findall(r"mass (\S+)", output)]
        self.assertEqual(len(masses), 11)
        self.assertAlmostEqual(masses[0], MASS, delta=1e-4)
        for mass in masses:
            self.assertAlmostEqual(mass, masses[0], delta=1e-14)
        self.assertGreater(int(values(output)["refined"]), 50)
        self.assertGreater(int(values(output)["coarsened"]), 50)
        for blocks in re.findall(r"blocks (\d+)", output):
            self.assertLess(int(blocks), 32 * 32 // 3)

    def test_each_further_level_brings_the_answer_closer(self):
        errors = [float(values(self.run_app(f"--levels {n} --steps {16 << n}"))["error"])
                  for n in [1, 2, 3, 4]]
        self.assertLess(errors[0], 0.015)
        for coarse, fine in zip(errors, errors[1:]):
            self.assertLess(fine, 0.7 * coarse)

    def test_the_results_are_the_same_however_it_is_run(self):
        expected = results(self.run_app(PROBLEM))
        for flags in ["+p3", "+p2 +chaos 1", "+p300 +simulate 1",
                      *(f"+p5 +simulate {seed} +chaos {seed}" for seed in range(5))]:
            with self.subTest(flags):
                self.assertEqual(results(self.run_app(f"{PROBLEM} {flags}")), expected)
        self.assertEqual(results(self.launch(f"{PROBLEM} +p3")), expected)

    def test_blocks_move_to_balance_the_load(self):
        self.assertGreater(int(values(self.run_app(f"{PROBLEM} +p4 +simulate 1"))["moved"]), 10)

    def test_bad_arguments_are_named(self):
        self.assert_refused({"--levels 16": '--levels needs a whole number from 1 to 15, not "16"'})


if __name__ == "__main__":
    unittest.main()
