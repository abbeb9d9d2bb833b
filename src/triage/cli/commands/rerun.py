"""`triage rerun`: runs a bundle's plan on this machine, and compares the two."""

from argparse import ArgumentParser, Namespace

from triage.cli.arguments import add_options, count

HELP = "run the plan of a bundle or a session on this machine, then compare the two"
EXAMPLE = "triage rerun their-bundle.zip --trials 10"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help="a bundle or a session")
    parser.add_argument("-y", "--yes", action="store_true", help="run its command and hooks without asking")
    parser.add_argument("--python", metavar="PATH", help="the repro's interpreter on this machine")
    trials = "trials per arm, or the cap of a search (default: as recorded)"
    parser.add_argument("--trials", type=count, metavar="N", help=trials)
    parser.add_argument("--device", metavar="ID", help="the card on this machine (default: as recorded)")
    add_options(parser, "devices", "jobs", "slurm", "sbatch", "headless", "json", "junit", "sessions")


def run(arguments: Namespace) -> int:
    from triage.cli.rerun_plan import rerun

    return rerun(arguments)
