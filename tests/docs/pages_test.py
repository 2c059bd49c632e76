#!/usr/bin/env python3
"""Checks that the manual's quotations match their files, and that its links lead somewhere."""

import re
import subprocess
import sys
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
HELLO = sys.argv.pop(1)


def squeezed(text):
    return " ".join(text.split())


class Pages(unittest.TestCase):
    def test_quotations_match_their_files(self):
        quoted = re.compile(r"<!-- from (\S+) -->\n```\w*\n(.*?)```", re.S)
        quotations = [
            (page, *found) for page in PAGES for found in quoted.findall(page.read_text())
        ]
        self.assertTrue(quotations)
        for page, source, text in quotations:
            with self.subTest(page=page.name, source=source):
                self.assertIn(squeezed(text), squeezed((ROOT / source).read_text()))

    def test_links_lead_to_files(self):
        for page in PAGES:
            prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.S)
            for link in re.findall(r"\]\((?!https?:)([^)#]+)", prose):
                with self.subTest(page=page.name, link=link):
                    self.assertTrue((page.parent / link).exists())

    def test_the_readme_lists_every_page(self):
        for page in PAGES[1:]:
            self.assertIn(f"(docs/{page.name})", PAGES[0].read_text())

    def test_every_flag_is_in_the_reference(self):
        listing = subprocess.run([HELLO, "+help"], check=True, text=True, capture_output=True)
        reference = (ROOT / "docs/flags.md").read_text()
        self.assertEqual(
            set(re.findall(r"^  (\+[\w-]+)", listing.stdout, re.M)),
            set(re.findall(r"^\| `(\+[\w-]+)", reference, re.M)))


if __name__ == "__main__":
    unittest.main()
