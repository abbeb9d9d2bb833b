"""Which names mean a secret: of variables, options, keys, headers and URL parameters alike."""

import re
from functools import lru_cache
from typing import Literal

# From `password`, through `token` and `pass`, to `key`. The lower it is, the more the value has to show.
Certainty = Literal["certain", "likely", "possible", "unlikely"]

_NOUNS: dict[str, Certainty] = {
    **dict.fromkeys(["password", "passwords", "passwd", "passphrase", "passcode", "secret"], "certain"),
    **dict.fromkeys(["secrets", "credential", "credentials", "creds", "authorization"], "certain"),
    **dict.fromkeys(["cookie", "cookies"], "certain"),
    **dict.fromkeys(["token", "bearer", "jwt", "webhook"], "likely"),
    **dict.fromkeys(["pass", "pw", "pwd", "psk", "pat", "auth", "cred", "dsn", "sig"], "possible"),
    **dict.fromkeys(["sessionid", "sessid", "phpsessid", "jsessionid"], "possible"),
    **dict.fromkeys(["key", "keys", "tokens", "signature", "session", "salt"], "unlikely"),
}
# Before a noun, these leave no doubt: `api_key`, `DB_PASS`, `hfToken`.
_OWNERS = """
    access account admin anthropic api app auth aws azure basic bearer bot ci client comet consumer csrf
    database db deploy discord docker encryption ftp gh git github gitlab hf hmac hub huggingface jwt ldap
    licence license login mail master mongo mysql neptune ngc npm oauth openai personal pg postgres
    private proxy pypi redis refresh registry require root sas secret security service signing slack smtp
    sql ssh store subscription sudo telegram user vault wandb webhook
"""
# These make it a term of models, compilers or data structures: `eos_token`, `sort_key`, `forward_pass`.
_TERMS = """
    audio backward bos bwd cache class cls compiler current dict dispatch end eod eos eot first foreign
    forward function fwd group has image index input is label last layer lookup mask max metric min model
    multi n next no num one output pad padding partition per placeholder primary prng pub public query
    render rng second sep single skip sort special start state stop text two unk use video
"""
# After a noun, these say where the secret is or how it is used: `token_file`, `key_dim`.
_ATTRIBUTES = """
    algorithm arg backend budget cache callback cmd command count digest dim dir enabled endpoint env error
    field file filename format header helper host id ids idx index label len length limit method mode name
    names parallelism path pattern policy port prefix prompt provider rate re regex required sha size sock
    stdin template timeout ttl type uri url user username var version
"""
_OWNER_WORDS, _TERM_WORDS, _ATTRIBUTE_WORDS = (set(each.split()) for each in (_OWNERS, _TERMS, _ATTRIBUTES))
_PIN_OWNERS = _OWNER_WORDS | {"card", "hsm", "key", "sim", "token", "unlock", "yubikey"}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# Words that are run together: `PGPASSWORD`, `SSHPASS`, `apikey`.
_JOINED = re.compile(
    rf"(.+?)(password|passwd|passphrase|secret)|(.*?(?:{'|'.join(_OWNERS.split())}))(token|key|pass|pwd?)"
)


def is_secret_name(name: str) -> bool:
    """Whether a value under this name should be withheld when nothing else is known about it."""
    return name_certainty(name) not in (None, "unlikely")


@lru_cache(maxsize=4096)
def name_certainty(name: str) -> Certainty | None:
    if name == "PWD":
        return None
    is_upper = name.rpartition(".")[2].isupper()
    words = [part for word in _WORD.findall(name) for part in _parts(word.lower())]
    # Most pins are of memory, cores or versions.
    if name == "PIN" or (words[-1:] == ["pin"] and _PIN_OWNERS.intersection(words[-2:-1])):
        return "certain"
    if words[-2:] in (["session", "id"], ["webhook", "url"]):
        return "possible"
    position = max((at for at, word in enumerate(words) if word in _NOUNS), default=None)
    if position is None or _ATTRIBUTE_WORDS.intersection(words[position + 1 :]):
        return None
    certainty = _of_noun(words[position], words[position - 1] if position else "", name)
    if certainty is None or position == len(words) - 1:
        return certainty
    # `PASSWORD_PROD` is one, and `token_embedding` is not.
    if certainty == "certain":
        return "certain" if is_upper else "likely"
    return "possible" if is_upper and certainty == "likely" else "unlikely"


def _parts(word: str) -> list[str]:
    joined = _JOINED.fullmatch(word)
    return list(filter(None, joined.groups())) if joined else [word]


def _of_noun(noun: str, before: str, name: str) -> Certainty | None:
    if _NOUNS[noun] == "certain":
        return None if before in ("has", "is", "no", "use", "ask") else "certain"
    if before in _TERM_WORDS:
        return "unlikely" if noun == "token" else None
    if noun in ("token", "key", "pass", "pw", "pwd", "pat") and before in _OWNER_WORDS:
        return "certain"
    if name in ("--token", "TOKEN", "pw", "pwd") or (
        noun in ("pass", "pw", "pwd") and before and name.isupper()
    ):
        return "certain"
    if noun in ("key", "keys", "tokens") and (name.isupper() or before in _OWNER_WORDS or name == "--key"):
        return "possible"
    return _NOUNS[noun]
