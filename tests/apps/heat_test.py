#!/usr/bin/env -S python3 -B
"""Checks that heat is right, and gives the same bits however it is run."""

import math
import os
import pty
import struct
import subprocess
import unittest
import zlib
from pathlib import Path

from support import ON_LOOPBACK, AppTest, values

PROBLEM = "--size 97 --steps 30"


def read_png(path):
    """Gives the rows of an RGB picture, each as bytes."""
    data = Path(path).read_bytes()
    width, height, depth, colour = struct.unpack(">IIBB", data[16:26])
    assert (data[:8], depth, colour) == (b"\x89PNG\r\n\x1a\n", 8, 2)
    raw = zlib.decompressobj().decompress(data[data.index(b"IDAT") + 4:])
    rows = [bytes(3 * width)]
    for y in range(height):
        kind, *row = raw[y * (3 * width + 1):(y + 1) * (3 * width + 1)]
        for x, up in enumerate(rows[-1]):
            left, corner = (row[x - 3], rows[-1][x - 3]) if x >= 3 else (0, 0)
            paeth = min(left, up, corner, key=lambda near: abs(left + up - corner - near))
            row[x] = (row[x] + [0, left, up, (left + up) // 2, paeth][kind]) % 256
        rows.append(bytes(row))
    return rows[1:]


def solve(size, steps):
    """The same scheme, written plainly. Gives the grid and its distance from the exact answer."""
    def exact(row, column, time):
        return sum(height * math.exp(-math.pi ** 2 * (k * k + m * m) * time)
                   * math.sin(k * math.pi * row / (size + 1))
                   * math.sin(m * math.pi * column / (size + 1))
                   for k, m, height in [(1, 1, 1), (2, 3, 0.5), (7, 4, 0.25)])

    u = {(r + 1, c + 1): exact(r + 1, c + 1, 0) for r in range(size) for c in range(size)}
    for _ in range(steps):
        u = {(r, c): 0.2 * sum(u.get(near, 0) for near in
                               [(r, c), (r - 1, c), (r + 1, c), (r, c - 1), (r, c + 1)])
             for r, c in u}
    return u, max(abs(u[at] - exact(*at, 0.2 * steps / (size + 1) ** 2)) for at in u)


class Heat(AppTest):
    app = "heat"

    def setUp(self):
        super().setUp()
        self.checksum = values(self.run_app(f"{PROBLEM} --tiles 1"))["checksum"]

    def assert_same(self, output):
        self.assertEqual(values(output)["checksum"], self.checksum)

    def test_the_checksum_is_the_same_for_any_tiling(self):
        for tiles in [2, 7, 97, 200]:
            with self.subTest(tiles=tiles):
                self.assert_same(self.run_app(f"{PROBLEM} --tiles {tiles}"))
        self.assertNotEqual(values(self.run_app("--size 97 --steps 31"))["checksum"], self.checksum)

    def test_the_checksum_is_the_same_on_threads_simulated_and_under_chaos(self):
        for flags in ["+p2", "+p5", "+p3 +chaos 1", "--tiles 40 +p1000 +simulate 1",
                      *(f"+p7 +simulate {seed} +chaos {seed}" for seed in range(10))]:
            with self.subTest(flags):
                self.assert_same(self.run_app(f"{PROBLEM} {flags}"))

    def test_the_checksum_is_the_same_on_processes(self):
        for flags, tcp in [("+p1", False), ("+p2", False), ("+p5", False), ("+p2", True),
                           ("+p5", True), ("+p4 ++ppn 2 +chaos 2", False)]:
            with self.subTest(flags, tcp=tcp):
                self.assert_same(self.launch(f"{PROBLEM} {flags}", tcp))

    def test_a_restart_on_any_number_of_pes_ends_with_the_unbroken_runs_checksum(self):
        self.assert_same(self.launch(f"{PROBLEM} --tiles 5 --checkpoint saved --every 11 +p3"))
        for flags, run in [("+p1", self.run_app), ("+p4 +chaos 1", self.run_app),
                           ("+p61 +simulate 1", self.run_app),
                           (f"+p2 {PROBLEM} --tiles 5", self.launch)]:
            with self.subTest(flags):
                output = run(f"+restart saved {flags}")
                self.assertIn("resuming at step 22\n", output)
                self.assert_same(output)
        self.assert_refused({f"+restart saved {words}": "--size 97 --tiles 5, and is at step 22"
                             for words in ["--size 98", "--tiles 4", "--steps 21"]})

    def test_a_finished_run_can_be_taken_further(self):
        self.run_app("--size 97 --steps 10 --checkpoint saved --every 5 +p2")
        self.run_app("+restart saved --steps 20 --checkpoint saved --every 4 +p3")
        output = self.run_app("+restart saved --steps 30")
        self.assertIn("resuming at step 20\n", output)
        self.assert_same(output)

    def test_the_error_and_the_picture_agree_with_a_plain_solver(self):
        grid, error = solve(23, 15)
        output = self.run_app("--size 23 --steps 15 --tiles 4 --png plate.png +p3")
        self.assertAlmostEqual(float(values(output)["error"]) / error, 1, delta=1e-3)
        rows = read_png("plate.png")
        self.assertEqual([len(row) for row in rows], [3 * 23] * 23)
        for (r, c), temperature in grid.items():
            brightness = sum(rows[r - 1][3 * c - 3:3 * c])
            self.assertAlmostEqual(brightness, 765 * (temperature + 0.5) / 2, delta=1)

    def test_a_large_plate_is_sampled_the_same_for_any_tiling(self):
        for tiles in [1, 7]:
            self.run_app(f"--size 2051 --steps 0 --tiles {tiles} --png {tiles}.png")
        self.assertEqual(Path("1.png").read_bytes(), Path("7.png").read_bytes())
        self.assertEqual(struct.unpack(">II", Path("7.png").read_bytes()[16:24]), (1026, 1026))

    def test_a_plate_of_one_point_works(self):
        self.assertIn("1 x 1 points in 1 x 1 tiles", self.run_app("--size 1 --steps 3 +p2"))

    def test_progress_shows_only_on_a_terminal(self):
        def on_terminal(**environment):
            screen, terminal = pty.openpty()
            subprocess.run([self.binary, *PROBLEM.split()], stdout=terminal, check=True,
                           env={**self.environment, **environment}, timeout=60)
            shown = b""
            while b"checksum" not in shown:
                shown += os.read(screen, 4096)
            os.close(screen)
            os.close(terminal)
            return shown.decode()

        self.assertIn("\rstep 29 of 30", on_terminal())
        self.assertNotIn("\rstep", on_terminal(AMULET_TERMINAL="0"))
        self.assertNotIn("\r", self.run_app(PROBLEM))
        watched = self.run_app(PROBLEM, environment={"AMULET_TERMINAL": "1"})
        self.assertIn("\rstep 30 of 30\n", watched)
        self.assert_same(watched)

    def test_help_lists_the_options_with_their_defaults(self):
        self.assertRegex(self.run_app("--help"), r"--size N +grid points .*\(default: 1024\)")

    def test_hdf5_holds_the_plate_however_it_is_written(self):
        self.environment.update(ON_LOOPBACK, OMPI_MCA_btl_tcp_if_include="lo")
        u, _ = solve(23, 10)
        words = "--size 23 --steps 10 --tiles 5 --hdf5 plate.h5"
        for run, flags in [(self.run_app, "+p1"), (self.run_app, "+p3 +chaos 1"),
                           (self.launch, "+p3"), (self.launch, "+p4 +ppn 2 --tiles 1")]:
            with self.subTest(flags):
                Path("plate.h5").write_text("an older file")
                run(f"{words.replace('--tiles 5', '') if '--tiles' in flags else words} {flags}")
                header = self.finish("h5dump -d temperature -b LE -o plate.bin plate.h5".split())
                self.assertIn("( 23, 23 )", header)
                found = struct.unpack("<529d", Path("plate.bin").read_bytes())
                for value, at in zip(found, sorted(u)):
                    self.assertAlmostEqual(value, u[at], places=13)
        self.assertIn("cannot write absent/plate.h5",
                      self.launch(f"{PROBLEM} +p2 --hdf5 absent/plate.h5", code=1))
        self.assertIn("needs real processes", self.run_app(f"{words} +p2 +simulate 1", code=1))

    def test_bad_arguments_are_named(self):
        self.assert_refused({
            "--size 0": '--size needs a whole number from 1 to 16777216, not "0"',
            "--size 12x": 'not "12x"',
            "--size 99999999999": 'not "99999999999"',
            "--steps -1": '--steps needs a whole number from 0 up, not "-1"',
            "--steps": "'--steps' is missing",
            "--steps 1 --steps 2": "more than once",
            "--step 1": "unrecognised option '--step'",
            "--every 5": "--every needs --checkpoint",
            "100": 'unexpected argument "100"',
        })
        self.assert_refused({
            f"{PROBLEM} --png absent/plate.png": "absent/plate.png: No such file or directory",
            f"{PROBLEM} --png /dev/full": "No space left on device",
        }, code=1)


if __name__ == "__main__":
    unittest.main()
