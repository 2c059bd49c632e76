#!/usr/bin/env -S python3 -B
"""Checks that coupled's two halves reach the same answer on any split of the ranks."""

import math
import re
import unittest

from support import AppTest

SIZE = 13


def peaks():
    """The two rounds' highest temperatures, by Gauss-Seidel."""
    spacing = 1 / (SIZE + 1)
    u = {(r + 1, c + 1): 0 for r in range(SIZE) for c in range(SIZE)}
    for _ in range(2):
        power = {(r, c): 100 / (1 + u[r, c] / 10)
                 * math.exp(-50 * math.dist((c * spacing, r * spacing), (0.3, 0.6)) ** 2)
                 for r, c in u}
        for _ in range(400):
            for r, c in u:
                around = [(r - 1, c), (r + 1, c), (r, c - 1), (r, c + 1)]
                u[r, c] = (sum(u.get(at, 0) for at in around) + spacing ** 2 * power[r, c]) / 4
        yield max(u.values())


class Coupled(AppTest):
    app = "coupled"

    def test_both_rounds_match_a_plain_solver(self):
        expected = list(peaks())
        for flags, tcp in [("+p2", False), ("+p5", False), ("+p4", True),
                           ("+p8 ++ppn 2 +chaos 1", False)]:
            with self.subTest(flags, tcp=tcp):
                output = self.launch(f"--size {SIZE} {flags}", tcp)
                rounds = re.findall(r"peak (\S+) residual (\S+)", output)
                self.assertEqual(len(rounds), 2)
                for (peak, residual), right in zip(rounds, expected):
                    self.assertAlmostEqual(float(peak), right, delta=1e-6)
                    self.assertLess(float(residual), 2e-8)

    def test_a_mistake_is_reported_once(self):
        for words, said in [("+p1", "two processes or more"),
                            ("+p3 --size 1", "3 processes need a --size of 2 or more"),
                            ("+p2 +chaso 1", "unknown flag +chaso")]:
            with self.subTest(words):
                self.assertEqual(self.launch(words, code=2).count(said), 1)


if __name__ == "__main__":
    unittest.main()
