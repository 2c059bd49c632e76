#!/usr/bin/env python3
"""Balances 65,536 skewed elements of a stencil on 1,024 simulated PEs, with each balancer."""

import re
import subprocess
import unittest


def outcome_of(balancer):
    """The largest load over the mean, and the messages that cross PEs: before, and after."""
    command = "apps/balance_bench/balance_bench --measure scale +p1024 +simulate 1 +balancer"
    output = subprocess.check_output([*command.split(), balancer], text=True)
    rows = re.findall(r"largest load ([\d.]+) of the mean; (\d+) of 261120 messages", output)
    return [(float(load), int(cut)) for load, cut in rows]


class ScaleTest(unittest.TestCase):
    def test_loads_end_within_five_percent_and_graph_cuts_half_as_much_as_greedy(self):
        cuts = {}
        for balancer in ["refine", "greedy", "graph", "curve", "bisect"]:
            with self.subTest(balancer):
                (before, _), (after, cuts[balancer]) = outcome_of(balancer)
                self.assertGreater(before, 7)
                self.assertLessEqual(after, 1.05)
        self.assertLessEqual(2 * cuts["graph"], cuts["greedy"])
        self.assertLessEqual(max(cuts["curve"], cuts["bisect"]), 1.25 * cuts["graph"])


if __name__ == "__main__":
    unittest.main()
