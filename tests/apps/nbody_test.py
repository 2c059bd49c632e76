#!/usr/bin/env -S python3 -B
"""nbody: its forces are right, its energy is kept, and neither depends on the PEs."""

import re
import unittest

from support import AppTest


class NbodyTest(AppTest):
    app = "nbody"

    def figures(self, output):
        found = re.fullmatch(
            r"force error (\S+)\nenergy (\S+) \(drift (\S+)\)\nseconds [\d.]+\n", output)
        self.assertIsNotNone(found, output)
        return [float(word) for word in found.groups()]

    def test_a_plummer_sphere_keeps_its_energy(self):
        error, energy, drift = self.figures(self.run_app("--particles 8000 --steps 20 +p2"))
        self.assertTrue(1e-5 < error < 0.01, error)
        self.assertAlmostEqual(energy, -0.25, delta=0.015)
        self.assertTrue(0 < abs(drift) < 1e-3, drift)

    def test_the_error_grows_with_theta_from_nothing(self):
        errors = [self.figures(self.run_app(f"--particles 2000 --steps 0 --theta {theta} +p2"))[0]
                  for theta in [0, 0.3, 0.8, 2]]
        self.assertLess(errors[0], 1e-13)
        self.assertEqual(errors, sorted(set(errors)))

    def test_the_bits_are_the_same_on_any_pes(self):
        words = "--particles 2000 --steps 9"
        expected = self.figures(self.run_app(f"{words} +p1"))
        for flags in ["+p3", "+p2 +chaos 1", "+p12 +ppn 3 +simulate 1 +chaos 2",
                      "+p40 +simulate 2", "+p2 +balance-every 0.001"]:
            with self.subTest(flags):
                self.assertEqual(self.figures(self.run_app(f"{words} {flags}")), expected)
        self.assertEqual(self.figures(self.launch(f"{words} +p3")), expected)
        self.assertEqual(self.figures(self.launch(f"{words} +p4 +ppn 2", tcp=True)), expected)

    def test_there_may_be_more_pieces_than_particles(self):
        for words in ["--particles 2", "--particles 7 --pieces 100", "--particles 600 --pieces 1"]:
            with self.subTest(words):
                self.assertLess(self.figures(self.run_app(f"{words} --steps 2 +p2"))[0], 0.01)

    def test_bad_arguments_are_refused(self):
        self.assert_refused({"--particles 1": "--particles", "--theta=-1": "--theta",
                             "--theta nan": "--theta", "--steps x": "--steps",
                             "--pieces 5000": "--pieces"})


if __name__ == "__main__":
    unittest.main()
