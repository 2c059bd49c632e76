"""How amuletrun speaks to its user."""

import os
import sys


class UsageError(Exception):
    """The job cannot be started as asked. The message names the cause."""


def say(text: str) -> None:
    print(f"amuletrun: {text}", file=sys.stderr, flush=True)


def show(text: str) -> None:
    """Prints a command or a script, in which arguments keep their bytes."""
    sys.stdout.buffer.write(os.fsencode(text))


def counted(number: int, noun: str) -> str:
    if number == 1:
        return f"1 {noun}"
    return f"{number} {noun}{'es' if noun.endswith('s') else 's'}"
