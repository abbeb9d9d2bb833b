"""`python -m triage`."""

import sys

from triage.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
