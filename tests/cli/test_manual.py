"""Runs every `clguard` command line that the manual shows."""

import re
import shlex
import shutil
import unittest
from pathlib import Path

from tests.support.harness import BUILD, CLIENT, SOURCE, VENDORS, Test

CLGUARD = BUILD / "bin/clguard"
DRIVER = Path((VENDORS / "fake/fake.icd").read_text().strip())
# All the scenarios would take minutes.
ONE_SCENARIO = ["--filter", "kernel-keeps-program", "--no-backtraces"]


def lines_in_markdown(text):
    """Those of the code blocks in order, then those in sentences, but for synopses."""
    parts = text.split("```")
    for block in parts[1::2]:
        joined = re.sub(r"\\\n|\n +(?=--)", " ", block)
        yield from re.findall(r"(?m)^[ $-]*(clguard [a-z].*)", joined)
    for span in "".join(parts[::2]).split("`")[1::2]:
        if re.match(r"clguard\s+[a-z]+\s[^[]*\Z", span):
            yield span
        elif re.fullmatch(r"--(mode|exit|host-memory|hooks)[ =][^|]+", span):
            yield f"clguard run {span}"


def lines_in_man_page(text):
    for block in re.findall(r"(?ms)^\.EX\n(.*?)^\.EE", text):
        yield from re.findall(r"(?m)^clguard .*", block.replace("\\-", "-"))


class Manual(Test):
    def setUp(self):
        super().setUp()
        self.loader = re.search(r"libOpenCL.so.1 => (\S+)", self.call("ldd", CLIENT).stdout)[1]
        self.call(CLGUARD, "run", "--record", "sample.script", CLIENT)
        self.call(CLGUARD, "check", *ONE_SCENARIO, "--json", "sample.json")

    def provide(self, name, sample):
        """Makes a file that the reader is taken to have, unless an earlier line made it."""
        file = self.folder / name
        if not file.exists():
            file.parent.mkdir(exist_ok=True)
            shutil.copy(self.folder / sample, file)
        return name

    def filled_in(self, option, word):
        if option == "--opencl":
            return self.loader
        if option == "--icd":
            return DRIVER if word.endswith(".so") else self.provide(word, VENDORS / "fake/fake.icd")
        if option == "--baseline":
            return self.provide(word, "sample.json")
        if option in ("--script", "reduce"):
            return self.provide(word, "sample.script")
        if option in ("--generate", "--runs"):
            return 1
        if option in ("--", "doctor"):
            return "./" + self.provide(Path(word).name, CLIENT)
        return word

    def run_line(self, line):
        words = shlex.split(line.replace("--out FILE", "--out OTHER"), comments=True)[1:]
        if words[-1] in ("--opencl", "--record", "--report", "--sarif", "--script", "--generate"):
            words.append("FILE")  # A sentence names the option alone.
        if words[0] in ("run", "test") and "--" not in words:
            words += ["--", "app"]
        words[1:] = map(self.filled_in, words, words[1:])
        if words[0] == "merge":
            inputs = words[1:words.index("--json")]
            for shard, name in enumerate(inputs, 1):
                self.call(CLGUARD, "check", *ONE_SCENARIO, f"--shard={shard}/{len(inputs)}",
                          "--json", name)
        if words[0] == "check":
            words += ONE_SCENARIO
        done = self.call(CLGUARD, *words, status=None)
        # The sample does not fail, and `reduce` says so with 1.
        self.assertEqual(done.returncode, 1 if words[0] == "reduce" else 0, done.stdout + done.stderr)
        if words[0] in ("run", "test"):
            self.assertIn("done", done.stdout)

    def test_every_line_works(self):
        pages = [SOURCE / "README.md", *sorted(SOURCE.glob("docs/*.md"))]
        lines = [line for page in pages for line in lines_in_markdown(page.read_text("utf-8"))]
        lines += lines_in_man_page((SOURCE / "docs/clguard.1").read_text("utf-8"))
        self.assertEqual({line.split()[1] for line in lines} & {"run", "doctor", "check", "reduce"},
                         {"run", "doctor", "check", "reduce"})
        for line in dict.fromkeys(lines):
            with self.subTest(line):
                self.run_line(line)

    def test_every_choice_of_a_setting_works_as_a_flag(self):
        usage = self.call(CLGUARD, "run", "--help").stdout
        choices = re.findall(r"(--[a-z-]+) VALUE\s.*\n +Values: ([a-z, ]+)\.", usage)
        self.assertIn("--host-memory", dict(choices))
        for flag, values in choices:
            for value in values.split(", "):
                if " " not in value:
                    self.assertEqual(self.call(CLGUARD, "run", flag, value, CLIENT).stdout, "done\n")


if __name__ == "__main__":
    unittest.main()
