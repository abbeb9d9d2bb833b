"""Secrets that are known by their look: vendors' tokens, private keys, credentials in URLs and headers."""

from __future__ import annotations

from triage.report.redaction.finders import Finder, by_regex, word_start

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
# The password may hold an @ of its own. A name with no password is private only if it may be a token.
_URL = rb"""://(?:([^\s/:@"'\\]{0,256}:[^\s/"'\\]{1,1024})|([\w.~%-]{16,1024}))@"""
_HEADER = rb"""authorization\\?["']?[:=] ?\\?["']?(?:bearer|basic|token) ([\w.~+/=-]{8,})"""
_BEARER = rb"bearer ((?=[a-z]{0,80}[0-9._-][\w.-])[\w.~+/=-]{20,})"
_QUOTED = rb"""\\?["']? ?[:=] ?\\?["']"""
# Letters and digits both, and no call or attribute, so that `token = tokens.pop()` stays as it is.
_RANDOM = rb"((?=[a-z_+/-]{0,80}\d)(?=[\d_+/-]{0,80}[a-z])[\w+/%-]{12,}=*)(?![\w(\[+/%-]|\.\w)"
_KEY_WORDS = (b"token", b"secret", b"api_key", b"api-key", b"apikey", b"access_key", b"signature")


def shape_finders() -> list[Finder]:
    tokens = [
        Finder(what, "secret", by_regex(prefix, word_start(prefix) + rest))
        for what, prefixes, rest in _TOKENS
        for prefix in prefixes
    ]
    return [
        *tokens,
        Finder("private keys", "secret", by_regex(b"PRIVATE KEY", _PRIVATE_KEY)),
        Finder("credentials in URLs", "secret", by_regex(b"://", _URL)),
        Finder("authorization headers", "guess", by_regex(b"authorization", _HEADER, any_case=True)),
        Finder("authorization headers", "guess", by_regex(b"bearer ", _BEARER, any_case=True)),
        *_labelled_values(),
    ]


def _labelled_values() -> list[Finder]:
    label = rb"""(?:%s|=|: |(?<=-%s) )"""
    regexes = {word: word + label % (_QUOTED, word) + _RANDOM for word in _KEY_WORDS}
    unquoted = rb"""(?:=|: )((?=[a-z_]{0,80}[\d!@#%^*])[^\s"'\\,;&()\[\]{}$]{6,})"""
    regexes[b"passw"] = rb"""passw(?:or)?d(?:%s([^\s"'\\{$]{4,})|%s)""" % (_QUOTED, unquoted)
    return [
        Finder("values labelled as a password, token or key", "guess", by_regex(word, regex, any_case=True))
        for word, regex in regexes.items()
    ]
