#!/usr/bin/env -S python3 -B
"""Checks fft against the checksums that the NAS Parallel Benchmarks publish."""

import re
import unittest

from support import AppTest

PUBLISHED = {
    "S": [554.6087004964 + 484.5363331978j, 554.6385409189 + 486.5304269511j,
          554.6148406171 + 488.3910722336j, 554.5423607415 + 490.1273169046j,
          554.4255039624 + 491.7475857993j, 554.2683411902 + 493.2597244941j],
    "W": [567.3612178944 + 529.3246849175j, 563.1436885271 + 528.2149986629j,
          559.4024089970 + 527.0996558037j, 556.0698047020 + 526.0027904925j,
          553.0898991250 + 524.9400845633j, 550.4159734538 + 523.9212247086j],
    "A": [504.6735008193 + 511.4047905510j, 505.9412319734 + 509.8809666433j,
          506.9376896287 + 509.8144042213j, 507.7892868474 + 510.1336130759j,
          508.5233095391 + 510.4914655194j, 509.1487099959 + 510.7917842803j],
}
ROUTERS = ["direct", "mesh2d", "mesh3d", "hypercube", "node", "staggered"]


class Fft(AppTest):
    app = "fft"

    def check(self, size_class, flags, run=None):
        with self.subTest(size_class, flags=flags):
            output = (run or self.run_app)(f"--class {size_class} {flags}")
            rows = re.findall(r"^step (\d) checksum (\S+) (\S+)$", output, re.MULTILINE)
            self.assertEqual([step for step, _, _ in rows], list("123456"))
            for (_, real, imaginary), right in zip(rows, PUBLISHED[size_class]):
                self.assertLess(abs(complex(float(real), float(imaginary)) / right - 1), 1e-12)

    def test_any_number_of_slabs_gives_the_published_checksums(self):
        for flags in ["", "--slabs 1", "--slabs 7 +p2", "--slabs 999 +p3 +chaos 1"]:
            self.check("W", flags)

    def test_the_largest_class_gives_them(self):
        self.check("A", "+p4 +via transpose=each_to_many:router=mesh2d")

    def test_every_router_gives_them(self):
        for seed, router in enumerate(ROUTERS):
            via = f"+via transpose=each_to_many:router={router}"
            self.check("S", f"{via} +p5")
            self.check("W", f"{via} +p14 +ppn 2 +simulate {seed} +chaos {seed}")

    def test_they_come_out_on_processes_and_with_more_pes_than_planes(self):
        self.check("S", "+p3 +via transpose=each_to_many:router=hypercube", self.launch)
        self.check("W", "+p4 ++ppn 2", lambda words: self.launch(words, tcp=True))
        self.check("W", "+p61 +simulate 1 +via transpose=each_to_many:router=mesh2d")

    def test_bad_arguments_are_named(self):
        self.assert_refused({"--class B": '--class needs one of S, W, A, not "B"'})


if __name__ == "__main__":
    unittest.main()
