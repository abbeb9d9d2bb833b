"""From the command line to the exit status."""

import faulthandler
import signal
import sys
from argparse import Namespace
from collections.abc import Callable
from contextlib import closing
from typing import NoReturn

from reprokit.errors import RunError, SetupError
from reprokit.log import Log
from reprokit.options import ERROR_STATUS, Parser


def launch(parser: Parser, main: Callable[[Namespace, Log], None]) -> NoReturn:
    """Exit with 0 for a pass, 1 for a mismatch, 2 for a one-line error and 130 after SIGINT."""
    options = parser.parse_args()
    faulthandler.enable()
    try:
        with closing(Log(options.jsonl, options.out)) as log:
            main(options, log)
    except (SetupError, RunError) as error:
        print(f"{parser.prog}: {error}", file=sys.stderr)
        sys.exit(ERROR_STATUS)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    sys.exit(int(log.failed))
