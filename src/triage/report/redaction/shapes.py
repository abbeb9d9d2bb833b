"""Secrets that are known by their look: vendors' tokens, private keys, credentials in URLs, labels."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache

from triage.report.redaction.finders import JSON_STRING, Finder, Found, by_regex, word_start
from triage.report.redaction.labels import Labelled, labelled_values
from triage.report.redaction.search_block import SearchBlock
from triage.report.redaction.tool_options import tool_passwords
from triage.text.sanitize import ESCAPE_SEQUENCE

_BASE62, _URL_SAFE = rb"[A-Za-z0-9]", rb"[A-Za-z0-9_-]"
# What it is, the prefixes that it starts with, and the rest of it.
_TOKENS = (
    ("GitHub tokens", (b"gh",), rb"[pousr]_%s{20,}" % _BASE62),
    ("GitHub tokens", (b"github_pat_",), rb"\w{20,}"),
    ("GitLab tokens", (b"glpat-", b"glrt-"), _URL_SAFE + b"{16,}"),
    ("Hugging Face tokens", (b"hf_", b"api_org_"), _BASE62 + b"{28,}"),
    ("AWS key ids", (b"AKIA", b"ASIA"), rb"[A-Z0-9]{16}(?![A-Z0-9])"),
    ("Google keys", (b"AIza", b"ya29."), _URL_SAFE + b"{30,}"),
    ("Slack tokens", (b"xox",), rb"[a-z]-[A-Za-z0-9-]{10,}"),
    ("Slack webhooks", (b"hooks.slack.com/services/",), rb"([A-Za-z0-9/]{20,})"),
    ("API keys", (b"sk-", b"nvapi-", b"wandb_v1_"), rb"(?=[a-z_-]{0,80}[A-Z0-9])%s{20,}" % _URL_SAFE),
    ("API keys", (b"sk_live_", b"rk_live_"), _BASE62 + b"{16,}"),
    ("package index tokens", (b"pypi-Ag", b"dckr_pat_"), _URL_SAFE + b"{20,}"),
    ("package index tokens", (b"npm_",), _BASE62 + b"{30,}"),
    ("JSON web tokens", (b"eyJ",), rb"%s{8,4096}\.%s{8,}\.%s*" % (_URL_SAFE, _URL_SAFE, _URL_SAFE)),
)
# A key that is cut short has no END line, so its body is known by its characters.
_PRIVATE_KEY = (
    rb"PRIVATE KEY(?: BLOCK)?-----(?:\s|\\+[nr])*"
    rb"((?:(?:[A-Za-z0-9+/=]{16,}|(?:Proc-Type|DEK-Info): [\w,-]+)(?:\s|\\+[nr])*)+"
    rb"(?:[A-Za-z0-9+/=]+(?=(?:\s|\\+[nr])*-----END))?)"
)
# A patch may show the middle of a key, in its lines and in a hunk's heading.
_KEY_IN_A_PATCH = (
    rb"""(?m)^(?:[-+ ]|@@ .* @@ )[ \t"']*((?=\S*[a-z])(?=\S*[A-Z])[A-Za-z0-9+/]{60,76}={0,2}"""
    rb"""(?=[\\n"',\r]*$)|[A-Za-z0-9+/=]+(?=\s+-----END))"""
)
# The password may hold an @ of its own. A name with no password is private only if it may be a token.
# `$NAME` and `{name}` only stand for one.
_URL = rb"""://(?![^\s/@]*(?:\$\{?[A-Z_]+\}?|\{[\w.]*\}|%s)@)(?:([^\s/:@"'\\]{0,256}:[^\s/"'\\]{1,1024})|([\w.~%-]{16,1024}))@"""
_HIDING_ESCAPE = re.compile(rb"\\(?:[nt\\]|u001b)")
_BEARER = rb"bearer ((?=[a-z]{0,80}[0-9._-][\w.-])[\w.~+/=-]{20,})"
_IN_URLS, _IN_HEADERS = by_regex(b"://", _URL), by_regex(b"bearer ", _BEARER, any_case=True)


def shape_finders() -> list[Finder]:
    tokens = [
        Finder(what, "secret", by_regex(prefix, word_start(prefix) + rest))
        for what, prefixes, rest in _TOKENS
        for prefix in prefixes
    ]
    return [
        *tokens,
        Finder("private keys", "secret", by_regex(b"PRIVATE KEY", _PRIVATE_KEY)),
        Finder("private keys", "secret", by_regex(b"@@ -", _KEY_IN_A_PATCH)),
        Finder("credentials in URLs", "secret", _IN_URLS),
        Finder("authorization headers", "guess", _IN_HEADERS),
        Finder("values labelled as a password, token or key", "guess", _search_labels),
    ]


def labelled_secrets(block: SearchBlock) -> Iterator[Labelled]:
    yield from labelled_values(block)
    yield from tool_passwords(block)


def credentials_in(block: SearchBlock) -> Iterator[tuple[str, bytes]]:
    """Yield the secrets that only a URL or a header around them gives away."""
    for _, start, end in _IN_URLS(block):
        yield "a URL's password", block.data[start:end].split(b":", 1)[-1]
    for _, start, end in _IN_HEADERS(block):
        yield "an authorization header", block.data[start:end]


def _search_labels(block: SearchBlock) -> Iterator[Found]:
    yield from ((each.label_start, each.start, each.end) for each in labelled_secrets(block))
    if block.code is None and block.may_hold(b"\\"):
        for string in re.finditer(JSON_STRING, block.data):
            for value in _values_behind_escapes(string[0]) if _HIDING_ESCAPE.search(string[0]) else ():
                for found in re.compile(re.escape(value)).finditer(block.data, *string.span()):
                    yield found.start(), *found.span()


@lru_cache(maxsize=256)
def _values_behind_escapes(string: bytes) -> list[bytes]:
    """A JSON string may hold a whole file, whose line ends and colour codes it spells differently."""
    try:
        text = ESCAPE_SEQUENCE.sub("", json.loads(string)).encode()
    except ValueError:
        return []
    values = (text[each.start : each.end] for each in labelled_secrets(SearchBlock(text)))
    return [json.dumps(value.decode(errors="replace"))[1:-1].encode() for value in values]
