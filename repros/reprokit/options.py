"""The command line that all repros share."""

import argparse
import math
from pathlib import Path
from typing import NoReturn

ERROR_STATUS = 2


class Parser(argparse.ArgumentParser):
    def __init__(self, description: str | None) -> None:
        super().__init__(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
        self.add_argument("--jsonl", type=Path, metavar="FILE", help="append the heartbeats here too")
        self.add_argument("--out", type=Path, metavar="FILE", help="write a full JSON receipt here")

    def add_device_option(self) -> None:
        self.add_argument(
            "--device",
            choices=("auto", "cuda", "cpu"),
            default="auto",
            help="auto, the default, takes CUDA where there is one and otherwise says that it took the CPU",
        )

    def error(self, message: str) -> NoReturn:
        # Without the usage block, so that the cause is the one line that gets quoted.
        self.exit(ERROR_STATUS, f"{self.prog}: {message}; see --help\n")


def positive(text: str) -> int:
    return _integer(text, least=1)


def non_negative(text: str) -> int:
    return _integer(text, least=0)


def at_least_two(text: str) -> int:
    return _integer(text, least=2)


def positive_list(text: str) -> tuple[int, ...]:
    values = tuple(positive(part) for part in text.split(","))
    if len(set(values)) < len(values):
        raise argparse.ArgumentTypeError(f"{text!r} lists a value twice")
    return values


def seconds(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 < value <= 1e6:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds above 0 and up to 1e6")
    return value


def _integer(text: str, least: int) -> int:
    if not text.strip().isdecimal() or not least <= int(text) < 2**32:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {least} to {2**32 - 1}")
    return int(text)
