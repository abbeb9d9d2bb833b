import random

import pytest

from triage.text.sanitize import decode_text, one_line, printable

PLAN = 'name = "café"\ntrials = 3\n'


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "encoding",
    ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"],
)
def test_a_file_reads_the_same_however_it_was_saved(encoding, line_end):
    assert decode_text(PLAN.replace("\n", line_end).encode(encoding)) == PLAN


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("\x1b[1;31mred\x1b[0m", "red"),
        ("\x1b[2J\x1b]0;title\x07kept", "kept"),
        ("\x1b]8;;http://example.com\x1b\\link", "link"),
        ("\x9b2Jkept", "kept"),
        ("a\tb\nc\r\nd", "a       b\nc\nd"),
        ("a\u202eb\x00c\udc80", "ab\ufffdc\ufffd"),
        ("[rank0] [/lib/x.so] 日本", "[rank0] [/lib/x.so] 日本"),
    ],
)
def test_child_text_is_made_harmless(text, shown):
    assert printable(text) == shown


def test_no_mix_of_escapes_leaves_a_control_character():
    rng = random.Random(1)
    for _ in range(2000):
        shown = printable("".join(rng.choices("\x1b\x1b[]0;m\x07\\\x9b\r\t\u202eP\x08a", k=12)))
        assert shown.replace("\n", "").isprintable()


def test_one_line_joins_and_cuts():
    assert one_line(" a\n\x1b[1m b\t c ") == "a b c"
    assert one_line("abcdefgh", 5) == "abcd…"
