"""Passwords that only their place in a well-known command or call marks, as in `sshpass -p ...`."""

import re
from collections.abc import Iterator

from triage.report.redaction.finders import word_start
from triage.report.redaction.labels import Labelled, checked
from triage.report.redaction.search_block import SearchBlock
from triage.report.redaction.value_syntax import Range, value_ranges

# Between two words of a command: in a shell, or in a list of strings.
_GAP = rb"""(?:[ \t]+(?:\\\r?\n[ \t]*)?|\\?["'],\s*)"""
_QUOTE = rb"""(?:\\?["'])?"""
_OTHER_WORDS = rb"""[a-z-]*(?![\w./:])(?:(?:[^\n|;&]|(?<=[\\,])\r?\n|[;&](?=\w)){0,400}?)%s%s""" % (
    _GAP,
    _QUOTE,
)
_VALUE = rb"(?:%s|=)?" % _GAP
_USER = _VALUE + _QUOTE + rb"""[^\s:%,"']*"""
# The start of a program's name, and what comes just before the password among its arguments.
_OPTIONS = {
    "curl": rb"(?:-[a-zA-Z]{0,4}[uU]|--user|--proxy-user)%s:|-b%s(?=\S+=)" % (_USER, _GAP),
    "http xh": rb"-a%s:" % _USER,
    "mysql mariadb 7z unrar": rb"""-p(?![\s,]|["'],)""",
    "mongo twine influx cqlsh": rb"-p" + _VALUE,
    "docker podman nerdctl buildah skopeo oras crane helm az oc cf": rb"login%s-p%s" % (_OTHER_WORDS, _VALUE),
    "redis-cli valkey-cli": rb"(?:-a|--pass|AUTH|auth)" + _GAP,
    "ipmitool sqlcmd mosquitto_ zip unzip": rb"-P" + _VALUE,
    "ldap": rb"-w" + _GAP,
    "ssh-keygen": rb"-[NP]" + _GAP,
    "openssl": rb"-k%s|pass:" % _GAP,
    "smbclient rpcclient": rb"(?:-U|--user)%s%%" % _USER,
    "lftp": rb"-u%s," % _USER,
}
_TO_STDIN = rb"""(?=[^\n|]{1,200}\| *(?:sudo -\w*S|chpasswd|[^\n|]*(?:-stdin|--with-token)))"""
_SECOND_ARGUMENT = rb"""\(\s*(?:"[^"\n]*"|'[^'\n]*'|[\w.]+),\s*(?=["'][^\n]*["']\s*\))"""
# A word, and all that lies between it and the password.
_PHRASES = (
    # Only its own -p: that of the ssh after it is a port.
    ("sshpass", rb"(?:%s%s-[ve])*%s%s-p%s" % (_GAP, _QUOTE, _GAP, _QUOTE, _VALUE)),
    ("htpasswd", rb" -\w*b\w* (?:\S+ ){1,2}(?=\S+[ \t]*(?:[\r\n;&|]|\Z))"),
    ("wandb", rb"%s%slogin(?:%s%s--relogin)?%s(?=\S{20})" % (_GAP, _QUOTE, _GAP, _QUOTE, _GAP)),
    ("vault", rb" login (?=\S{12})"),
    ("echo", rb"(?: -n)? " + _TO_STDIN),
    ("printf", rb"""(?: ["']?%s(?:\\n)?["']?)? """ + _TO_STDIN),
    ("stdin", rb"[^\n|<]{0,200}<<< ?"),
    ("sudo", rb" -\w*S[^\n|<]{0,200}<<< ?"),
    ("machine", rb" \S+\s+(?:login \S+\s+)?password "),
    ("requirepass", b" "),
    ("IDENTIFIED", rb" (?:WITH \w+ )?BY "),
    ("PASSWORD", rb" (?=')"),
    ("auth", rb" ?= ?" + _SECOND_ARGUMENT),
    ("login", _SECOND_ARGUMENT),
    ("BasicAuth", _SECOND_ARGUMENT),
    ("HTTPBasicAuth", _SECOND_ARGUMENT),
    ("HTTPDigestAuth", _SECOND_ARGUMENT),
)
_PROGRAMS = [
    (name, b"%s(?:%s)" % (_OTHER_WORDS, option))
    for names, option in _OPTIONS.items()
    for name in names.split()
]
_RULES = [(name, word_start(name.encode(), rb"\w") + rest) for name, rest in (*_PROGRAMS, *_PHRASES)]


def tool_passwords(block: SearchBlock) -> Iterator[Labelled]:
    for name, regex in _RULES:
        if block.may_hold(name.encode()):
            for found in re.finditer(regex, block.data):
                ranges = _rest_in_quotes(found) or value_ranges(block, found.end(), "word")
                yield from checked(block, f"{name}'s password", "certain", found.start(), ranges)


def _rest_in_quotes(found: re.Match[bytes]) -> list[Range]:
    """Of `'name:two words'`, where the match ends after the name."""
    opened = re.search(rb"""(?<![\\\w])(["'])[^\s"']*[:%,]\Z""", found[0])
    if opened is None:
        return []
    rest = re.compile(rb"[^\n\\%s]+(?=%s)" % (opened[1], opened[1])).match(found.string, found.end())
    return [rest.span()] if rest else []
