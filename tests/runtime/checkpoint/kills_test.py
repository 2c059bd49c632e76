#!/usr/bin/env python3
"""Kills a checkpointing program at random moments, and restarts it each time on other PEs.

With no arguments it does a few kills of the specimen. For a longer trial of any program that prints
a line "checksum ...": kills_test.py KILLS PROGRAM ARGUMENT..., with FOLDER for the checkpoint.
"""

import os
import random
import signal
import subprocess
import sys
import tempfile
import time

SPECIMEN = ["tests/runtime/checkpoint/specimen", "churn", "FOLDER", "25"]
PATIENCE = 300


def has_checkpoint(folder):
    return os.path.exists(os.path.join(folder, "manifest"))


def start(command, folder, pes):
    words = [folder if word == "FOLDER" else word for word in command] + [f"+p{pes}"]
    if has_checkpoint(folder):
        words += ["+restart", folder]
    return subprocess.Popen(words, stdout=subprocess.PIPE, text=True)


def checksum_of(job):
    output = job.communicate(timeout=PATIENCE)[0]
    assert job.returncode == 0, f"{job.args} ended with {job.returncode}"
    [line] = [line for line in output.splitlines() if line.startswith("checksum")]
    return line


def checkpoints_in(folder):
    names = os.listdir(folder) if os.path.isdir(folder) else []
    return len({name.split(".")[0] for name in names if name != "manifest"})


def kill_repeatedly(command, scratch, kills, chance):
    began = time.monotonic()
    expected = checksum_of(start(command, os.path.join(scratch, "unbroken"), 2))
    longest = (time.monotonic() - began) / 3
    killed = in_writing = ended = 0
    while killed < kills:
        folder = os.path.join(scratch, str(ended))
        while True:
            job = start(command, folder, chance.choice([1, 2, 3, 4]))
            if killed < kills:
                time.sleep(chance.uniform(0, longest))
                job.kill()
            if job.wait(PATIENCE) != -signal.SIGKILL:
                break
            job.communicate()
            killed += 1
            in_writing += checkpoints_in(folder) > has_checkpoint(folder)
        assert checksum_of(job) == expected
        ended += 1
    print(f"{killed} kills, {in_writing} of them during a checkpoint; "
          f"{ended} runs ended with {expected}")


def stop_by_signal(scratch):
    folder = os.path.join(scratch, "stopped")
    job = start(SPECIMEN[:-1] + ["1000000"], folder, 2)
    try:
        assert job.stdout.readline() == "from step 0\n"
        job.send_signal(signal.SIGUSR1)
        assert job.wait(PATIENCE) == 75
    finally:
        job.kill()
    output = start(SPECIMEN[:-1] + ["0"], folder, 3).communicate(timeout=PATIENCE)[0].splitlines()
    steps = output[0].removeprefix("from step ")
    assert output[1] == checksum_of(start(SPECIMEN[:-1] + [steps], folder + "2", 1))


def main():
    seed = int(os.environ.get("SEED", random.randrange(10**6)))
    print(f"SEED={seed}", flush=True)
    with tempfile.TemporaryDirectory(dir=os.environ.get("TEST_TMPDIR")) as scratch:
        if len(sys.argv) > 1:
            kill_repeatedly(sys.argv[2:], scratch, int(sys.argv[1]), random.Random(seed))
        else:
            kill_repeatedly(SPECIMEN, scratch, 12, random.Random(seed))
            stop_by_signal(scratch)


if __name__ == "__main__":
    main()
