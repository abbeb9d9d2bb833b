"""Describes torch's ops and tensors. It is loaded only after the script has imported torch."""

import sys
from typing import Any

torch: Any = sys.modules["torch"]
