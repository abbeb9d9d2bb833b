"""The `triage` command."""

import contextlib
import io
import os
import signal
import sys
from argparse import Namespace

from triage.analysis.trial.lean_numpy import import_lean_numpy
from triage.cli.arguments import has_terminal
from triage.cli.parser import build_parser, parse
from triage.text.errors import UserError
from triage.text.sanitize import one_line

USAGE_STATUS = 2


def main() -> int:
    _reopen_closed_streams()
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A file's name need not be text in the terminal's encoding.
        sys.stdout.reconfigure(errors="replace")
    try:
        arguments = parse(sys.argv[1:])
        if "run" in arguments:
            import_lean_numpy()
        _use_default_sessions()
        status: int = getattr(arguments, "run", _without_a_command)(arguments)
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        # Such as `triage report | head`. Python would else complain as it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except UserError as error:
        problem = str(error)
    except OSError as error:
        where = f" ({error.filename})" if error.filename else ""
        problem = f"{error.strerror or error}{where}. Check the path, its permissions and the free space."
    print(f"triage: {one_line(problem, 2000)}", file=sys.stderr)
    return USAGE_STATUS


def _use_default_sessions() -> None:
    """Let every command find the sessions where the box's defaults put them."""
    from triage.planning.defaults import read_defaults

    # A broken file is reported when a plan starts, and must not keep anybody from stopping one.
    with contextlib.suppress(UserError):
        if not os.environ.get("TRIAGE_SESSIONS") and (folder := read_defaults().get("sessions")):
            os.environ["TRIAGE_SESSIONS"] = folder


def _reopen_closed_streams() -> None:
    """Else the next file that we open, such as the recorder's lock, would take a stream's descriptor."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115


def _without_a_command(arguments: Namespace) -> int:
    if arguments.version:
        from triage.recorder.client import version

        print(f"triage {version()}")
    elif has_terminal():
        from triage.console.launch import show
        from triage.console.screens.launcher import LauncherScreen
        from triage.session.layout import sessions_folder

        show(lambda: LauncherScreen(sessions_folder(arguments.sessions)))
    else:
        build_parser()[0].print_help()
    return 0
