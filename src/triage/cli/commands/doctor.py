"""`triage doctor`: what this machine has, and what would get in the way."""

from argparse import ArgumentParser, Namespace

from triage.cli.arguments import add_options
from triage.text.sanitize import one_line

HELP = "check interpreters, devices, tools, stack capture, op logs, vendor variables and disk"
EXAMPLE = "triage doctor --python ~/tt-metal/python_env/bin/python"


def add_arguments(parser: ArgumentParser) -> None:
    add_options(parser, "python", "sessions")


def run(arguments: Namespace) -> int:
    from triage.doctor.checks import check_machine
    from triage.session.layout import sessions_folder

    for title, findings in check_machine(arguments.python, sessions_folder(arguments.sessions)):
        print(title)
        for finding in findings:
            print(f"  {'!!' if finding.remedy else 'ok'}  {one_line(finding.text, 400)}", flush=True)
            if finding.remedy:
                print(f"      {one_line(finding.remedy, 400)}")
    return 0
