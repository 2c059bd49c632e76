#!/usr/bin/env python3
"""cg against a plain solver, on any number of PEs, and with files of every kind."""

import math
import unittest
from pathlib import Path

from support import AppTest, values

BANNER = "%%MatrixMarket matrix coordinate real symmetric\n"
GENERAL = "%%MatrixMarket matrix coordinate real general\n"


def poisson(side):
    """The entries of the 7-point matrix, by row and column from 0."""
    entries = {}
    for row in range(side**3):
        entries[row, row] = 6.0
        for stride in (1, side, side * side):
            if row // stride % side:
                entries[row, row - stride] = entries[row - stride, row] = -1.0
    return entries


def springs(count):
    """A ring of uneven springs, with long ties across it."""
    entries = {(i, i): 0.01 * (1 + i % 7) for i in range(count)}
    for i in range(count):
        for j, stiffness in (((i + 1) % count, 1 + i % 5), ((i + 311) % count, 0.25)):
            for place, sign in (((i, i), 1), ((j, j), 1), ((i, j), -1), ((j, i), -1)):
                entries[place] = entries.get(place, 0) + sign * stiffness
    return entries


def iterations_of(entries, tolerance=1e-8):
    size = 1 + max(row for row, _ in entries)

    def times(vector):
        product = [0.0] * size
        for (row, column), value in entries.items():
            product[row] += value * vector[column]
        return product

    def dot(left, right):
        return math.fsum(a * b for a, b in zip(left, right))

    r = times([1.0] * size)
    goal, p, previous, count = tolerance**2 * dot(r, r), [0.0] * size, 1.0, 0
    while dot(r, r) > goal:
        z = [value / entries[i, i] for i, value in enumerate(r)]
        ratio = dot(r, z) / previous
        p = [a + ratio * b for a, b in zip(z, p)]
        previous, q = dot(r, z), times(p)
        step = previous / dot(p, q)
        r = [a - step * b for a, b in zip(r, q)]
        count += 1
    return count


def text_of(entries, banner=BANNER):
    kept = {place: value for place, value in entries.items()
            if banner == GENERAL or place[0] >= place[1]}
    size = 1 + max(row for row, _ in entries)
    lines = [f"{row + 1} {column + 1} {value!r}\n" for (row, column), value in kept.items()]
    return f"{banner}% A comment.\n{size} {size} {len(kept)}\n{''.join(lines)}"


class Cg(AppTest):
    app = "cg"

    def answer(self, output):
        found = values(output)
        self.assertLessEqual(float(found["residual"]), 1e-8)
        return int(found["iterations"]), found["residual"]

    def solve(self, text, words="+p2"):
        Path("a.mtx").write_bytes(text.encode())
        return self.answer(self.run_app(f"a.mtx {words}"))

    def test_the_same_bits_on_any_pes_and_as_many_iterations_as_a_plain_solver(self):
        expected = self.answer(self.run_app("--poisson 12 +p1"))
        self.assertEqual(expected[0], iterations_of(poisson(12)))
        for flags in ["+p2", "+p7 +simulate 3", "+p5 +simulate 4 +chaos 5"]:
            self.assertEqual(self.answer(self.run_app(f"--poisson 12 {flags}")), expected)
        self.assertEqual(self.answer(self.launch("--poisson 12 +p3")), expected)
        self.assertEqual(self.answer(self.launch("--poisson 12 +p2", tcp=True)), expected)
        self.assertEqual(self.solve(text_of(poisson(12))), expected)
        self.assertEqual(self.answer(self.run_app("--poisson 1 +p2"))[0], 1)

    def test_solves_run_at_once_beside_work_that_never_idles(self):
        _, residual = self.answer(self.run_app("--poisson 10 +p1"))
        for output in [self.run_app("--poisson 10 --solves 4 --busy +p2"),
                       self.run_app("--poisson 10 --solves 4 --busy +p3 +simulate 1 +chaos 5"),
                       self.launch("--poisson 10 --solves 4 --busy +p2")]:
            self.assertEqual(output.count(f"residual {residual}\n"), 4)
            self.assertGreater(int(values(output)["unrelated"]), 100)

    def test_files_of_every_form_give_one_answer(self):
        entries = springs(900)
        clean = text_of(entries)
        expected = self.solve(clean)
        self.assertAlmostEqual(expected[0], iterations_of(entries), delta=2)
        head, *rows = clean.splitlines(keepends=True)[2:]
        upper = [" ".join([row.split()[1], row.split()[0], row.split()[2]]) + "\n" for row in rows]
        for text in [text_of(entries, GENERAL), clean.replace("\n", "\r\n\r\n"), clean.upper(),
                     "\ufeff" + clean.replace(" ", "\t").rstrip(), BANNER + head + "".join(upper),
                     BANNER + head + "".join(reversed(rows))]:
            self.assertEqual(self.solve(text, "+p3 +simulate 2"), expected)
        small = self.solve(BANNER + "2 2 3\n1 1 4\n2 1 -1\n2 2 3\n")
        array = "%%MatrixMarket matrix array "
        for text in [array + "real general\n2 2\n4\n-1\n-1\n3\n",
                     array + "integer symmetric\n2 2\n+4\n-1\n3 % The last.\n",
                     BANNER + "2 2 4\n1 1 0.3D+01\n2 1 -1.\n1 1 1\n2 2 30e-1\n"]:
            self.assertEqual(self.solve(text), small)
        for scale in ("e200", "e-200"):
            self.solve(BANNER + "2 2 3\n1 1 4{0}\n2 1 -1{0}\n2 2 3{0}\n".format(scale))

    def test_a_matrix_that_does_not_suit_is_refused_by_name(self):
        saddle = {**springs(900), (700, 20): 9.0, (20, 700): 9.0}
        for text, said in {
            GENERAL + "3 4 3\n1 1 1\n": "a.mtx: line 2: the matrix is not square, but 3 x 4",
            BANNER + "2 2 2\n1 1 1\n2 2 -1\n": "not positive definite: its diagonal has -1 in row",
            BANNER + "2 2 3\n1 1 1\n2 1 2\n2 2 1\n": "not positive definite",  # A 1 hides it.
            BANNER + "2 2 3\n1 1 1\n2 1 -1\n2 2 1\n": "not positive definite",  # A 1 is 0.
            text_of(saddle): "not positive definite",
            text_of({**springs(900), (800, 3): 0.5}, GENERAL): "(801, 4) is 0.5, but (4, 801) is 0",
            BANNER + "2000000000 2000000000 1\n1 1 1\n": "too few entries",
            BANNER + "2 2 4\n1 1 3\n2 1 1\n1 2 1\n2 2 3\n": "line 5: a symmetric file gives one",
            BANNER + "2 2 3\n1 1 1\n2 2 1\n": "says that it has 3 entries, but has 2",
            BANNER + "2 2 2\n1 1 1\n3 2 1\n": "a.mtx: line 4: the row is 3, outside 1 to 2",
            BANNER + "1 1 1\n1 1 1,5\n": "a.mtx: line 3: \"1,5\" is not a number",
            BANNER + "1 1 1\n1 1 nan\n": "is not a number",
            BANNER + "1 1 1\n1 1\n": "2 columns, where an entry has 3",
            BANNER.replace("real", "pattern") + "1 1 1\n1 1\n": "must have real values",
            "1 1 1\n1 1 1\n": "does not start with a %%MatrixMarket line",
        }.items():
            with self.subTest(said):
                Path("a.mtx").write_text(text)
                self.assertIn(said, self.run_app("a.mtx +p2", code=1))

    def test_limits_and_usage(self):
        self.assert_refused({"--poisson 8 --max-iterations 3": "over the tolerance of 1e-08",
                             "--poisson 8 --tolerance 1e-30": "over the tolerance of 1e-30",
                             "absent.mtx": "cannot open absent.mtx"}, code=1)
        self.assert_refused({"": "give either", "a.mtx --poisson 3": "give either",
                             "--poisson 0": "--poisson", "--poisson 2 --solves 0": "--solves"})


if __name__ == "__main__":
    unittest.main()
