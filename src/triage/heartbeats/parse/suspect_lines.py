"""Lines that hint at a wrong result in a run that may well exit 0."""

import re

_HINT = re.compile(r"[Nn]a[Nn]|NAN|[Ii]nf(?![a-hj-z])|INF(?!O)|FAILED")
# A value, as opposed to a word in `number of nan iterations: 0` or `no NaN found`.
_NOT_FINITE = re.compile(
    r"(?:^|[:=(\[,|]\s*['\"]?|\d\s+|(?:loss|norm|ppl|is|was|got|became|value|mean|max|sum)\w*\s+)"
    r"[-+]?(?:nan|inf|infinity)(?![\w=/.-]|\s?:| (?:iter|check|detect|count|found|or |and ))",
    re.IGNORECASE,
)
# A setting or a running best may be infinite on purpose.
_ON_PURPOSE = re.compile(
    r"(?:max|min|best|timeout|limit|clip|thresh|eta)\w*\W+[-+]?inf|float\(|\bnp\.|torch\.", re.IGNORECASE
)
_FAILED = re.compile(r"(?<![\w-])(?<!\b0 )FAILED\b(?![:=]? ?0\b)")


def suspicions_in(line: str) -> list[str]:
    if not _HINT.search(line):
        return []
    found = ["nan"] if _NOT_FINITE.search(line) and not _ON_PURPOSE.search(line) else []
    return [*found, "FAILED"] if _FAILED.search(line) else found
