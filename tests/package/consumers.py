"""Builds and runs a user's program outside the checkout: by CMake, pkg-config and Bazel."""

import os
import shlex
import shutil
import subprocess
import sys
import tarfile
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
COMPILER = os.environ.get("CXX", "clang++-19")


def run(*command, cwd=None, **env):
    result = subprocess.run(
        [str(word) for word in command], cwd=cwd, env={**os.environ, **env}, text=True,
        capture_output=True, timeout=1200)
    if result.returncode != 0:
        raise AssertionError(f"{command} failed:\n{result.stdout}{result.stderr}")
    return result.stdout


class Consumers(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        scratch = tempfile.TemporaryDirectory()
        cls.addClassCleanup(scratch.cleanup)
        cls.scratch = Path(scratch.name)
        with tarfile.open(run(ROOT / "dev", "package", cls.scratch).strip()) as tarball:
            tarball.extractall(cls.scratch / "unpacked")
        cls.prefix = cls.scratch / "moved"
        next((cls.scratch / "unpacked").iterdir()).rename(cls.prefix)

    def setUp(self):
        self.project = self.scratch / self._testMethodName
        shutil.copytree(HERE / "consumer", self.project)

    def check(self, program):
        output = run(self.prefix / "bin/amuletrun", "+p2", program, "saved", cwd=self.project)
        self.assertEqual(output, "sum 285 on 2 PEs\n")
        self.assertTrue((self.project / "saved/manifest").exists())

    def test_installed_app(self):
        output = run(self.prefix / "bin/amuletrun", "+p2", self.prefix / "bin/amulet-hello")
        self.assertIn("from element 7 on PE 1\n", output)

    def test_cmake(self):
        run("cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={self.prefix}", cwd=self.project,
            CXX=COMPILER)
        run("cmake", "--build", "build", cwd=self.project)
        self.check(self.project / "build/sum")

    def test_pkg_config(self):
        flags = run("pkg-config", "--cflags", "--libs", "amulet",
                    PKG_CONFIG_PATH=str(self.prefix / "lib/pkgconfig"))
        run(COMPILER, "sum.cpp", "-o", "sum", *shlex.split(flags), cwd=self.project)
        self.check(self.project / "sum")

    def test_bazel_from_a_git_url(self):
        """It gets the last commit, not the working tree."""
        commit = run("git", "rev-parse", "HEAD", cwd=ROOT).strip()
        for name in "WORKSPACE", "BUILD":
            text = (self.project / f"{name}.in").read_text()
            text = text.replace("@COMMIT@", commit).replace("@URL@", ROOT.as_uri())
            (self.project / name).write_text(text)
        bazel = ["bazel", "--batch", f"--output_base={self.scratch / 'bazel'}"]
        run(*bazel, "build", "--cxxopt=-std=c++20", "--repo_env=CC=clang-19", "//:sum",
            cwd=self.project)
        self.check(self.project / "bazel-bin/sum")


if __name__ == "__main__":
    result = unittest.main(exit=False, verbosity=2).result
    failed = len(result.failures) + len(result.errors)
    print(f"{max(result.testsRun - failed, 0)} passed, {failed} failed")
    sys.exit(1 if failed else 0)
