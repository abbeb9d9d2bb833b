"""The options of the replay loop. Apart from the loop, so that --help needs no NumPy."""

from pathlib import Path

from reprokit.options import Parser, positive, seconds


def replay_parser(description: str | None, dispatch_modes: tuple[str, ...]) -> Parser:
    parser = Parser(description)
    add = parser.add_argument
    add("--dispatch", choices=dispatch_modes, default=dispatch_modes[0], help="default %(default)s")
    add("--iters", type=positive, default=2000, metavar="N", help="replays (default %(default)s)")
    add("--per-trace", type=positive, default=1, metavar="N", help="grid_sample pairs in one replay")
    add("--grid", type=Path, metavar="FILE.npy", help="the sampling grid (default: seeded, in [-1.2, 1.2])")
    add(
        "--check-every",
        type=positive,
        default=100,
        metavar="N",
        help="hash the outputs every N replays, and on the last (default %(default)s)",
    )
    add(
        "--stall-s",
        type=seconds,
        default=60.0,
        metavar="S",
        help="dump the stack when a replay takes this long (default %(default)s); "
        "opening gets 10 times as long and closing 5 times",
    )
    return parser
