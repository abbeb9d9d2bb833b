"""The user's name, home folder and host name, and their stand-ins."""

import contextlib
import hashlib
import os
import pwd
import re
from collections.abc import Iterable, Iterator, Mapping

from triage.report.redaction.finders import Finder, by_regex, word_start
from triage.report.redaction.secrets import as_bytes, spellings
from triage.text.source import FileSource

STAND_IN = r"(?:/home/)?user-[0-9a-f]{6}|host-[0-9a-f]{6}"
# By the keys of `Environment.host`.
DESCRIPTIONS = {"home": "the home folder", "user": "the user name", "name": "the host name"}

# Accounts and machines are often named after things that a log or a script speaks of too.
_ORDINARY = """
    admin agent airflow alpine archlinux azureuser batch bench blackhole board build builder centos
    client cloud cluster compute container debian debug default demo deploy desktop develop developer
    device docker driver error fedora galaxy graph grayskull guest hardware jenkins jovyan jupyter kernel
    laptop linux local localhost login loudbox machine master metal mlflow model nobody numpy nvidia
    operator python pytorch quietbox replay repro runner sandbox server service shell spark stage student
    system tensor tenstorrent tester testing torch trace train triage trial triton ubuntu users vscode
    worker workspace workstation wormhole
"""
_SYSTEM_FOLDERS = """
    app bin ci code cuda data dev etc gpu home host lib main node opt proc run src sys test tmp user usr
    var work
"""
_KEYS = {"user": ("user", "username", "logname"), "host": ("host", "hostname", "node", "nodename")}
_BEFORE = {
    "user": (b"/home/", b"/users/", b"pytest-of-", b"torchinductor_"),
    "host": (b"://", b"linux "),
}
_WORD_END = rb"(?![a-z0-9])"


def local_host() -> dict[str, str | None]:
    """This machine, keyed as `Environment.host` is."""
    user = os.environ.get("USER")
    with contextlib.suppress(KeyError):
        user = pwd.getpwuid(os.getuid()).pw_name
    return {"name": os.uname().nodename, "user": user, "home": os.path.expanduser("~")}


def stand_in(key: str, value: str) -> str:
    """For the `name`, `user` or `home` of a host. Equal names get equal stand-ins on one machine."""
    if re.fullmatch(STAND_IN, value):
        return value
    name = value.rstrip("/").rpartition("/")[2] if key == "home" else value
    # The salt never leaves the machine, so a reader cannot test a guess at a name.
    salt = FileSource("/etc/machine-id").read(0, 4096)
    code = hashlib.sha256(salt + as_bytes(name.lower())).hexdigest()[:6]
    return {"name": "host-", "user": "user-", "home": "/home/user-"}[key] + code


def identity_finders(hosts: Iterable[Mapping[str, str | None]]) -> list[Finder]:
    known = dict.fromkeys(
        (key, value)
        for host in hosts
        for key in DESCRIPTIONS
        if (value := host.get(key)) and not re.fullmatch(STAND_IN, value)
    )
    return [finder for key, value in known for finder in _finders(key, value)]


def _finders(key: str, value: str) -> Iterator[Finder]:
    replacement = stand_in(key, value)
    if key == "home":
        for spelling in spellings(value.rstrip("/")) if value.rstrip("/") not in ("", "/tmp") else ():
            # `/root` may end a longer path, and `/home/me` is the same place after `-I` or a mount point.
            start = re.escape(spelling) if value.count("/") > 1 else word_start(spelling, rb"\w.")
            regex = start + rb"(?![\w-])"
            yield Finder(DESCRIPTIONS[key], "name", by_regex(spelling, regex), replacement, regex=regex)
        return
    if (key, value) == ("user", "root"):
        # Every machine has one, so it gives nobody away.
        return
    role = "user" if key == "user" else "host"
    for name in dict.fromkeys([value, value.partition(".")[0] if role == "host" else value]):
        for spelling in dict.fromkeys(each.lower() for each in spellings(name)):
            search = by_regex(spelling, _name_regex(role, spelling), any_case=True)
            yield Finder(DESCRIPTIONS[key], "name", search, replacement)


def _name_regex(role: str, name: bytes) -> bytes:
    word, text = name.decode(errors="replace"), re.escape(name)
    is_ordinary = word in _ORDINARY.split()
    if len(name) > 4 and not is_ordinary and not re.fullmatch(r"[0-9]+|(gpu|cuda|rank|device)-?\d+", word):
        # A backslash and the name's first letter may be an escape, which must stay whole.
        return word_start(name, rb"a-z0-9\\" if name[:1] in b"bfnrtu" else rb"a-z0-9") + _WORD_END
    places = [b"(?<=%s%s)" % (re.escape(before), text) for before in _BEFORE[role]]
    for key in map(str.encode, _KEYS[role]):
        places.append(rb"""(?<=%s["']: ["']%s)""" % (key, text))
        # Not `connect(user=user)`, which is code.
        places += [rb"(?<=%s%s%s)(?![,.()\[])" % (key, sign, text) for sign in (b"=", b": ")]
    places.append(rb"(?<![\w.-]%s)(?=@[a-z0-9])" % text if role == "user" else rb"(?<=\w@%s)" % text)
    if role == "user" and not is_ordinary and word not in _SYSTEM_FOLDERS.split():
        places.append(rb"(?<=/%s)(?=/)" % text)
    return rb"%s(?![\w-])(?:%s)" % (text, b"|".join(places))
