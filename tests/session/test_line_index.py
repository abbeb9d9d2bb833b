import random

import pytest

from triage.session.line_index import CUT_MARK, LONGEST_SHOWN, LineIndex, last_lines
from triage.text.source import BytesSource, FileSource


def indexed(data):
    index = LineIndex(BytesSource(data))
    index.poll()
    return index


def test_lines_are_found_by_number_and_by_offset_while_the_file_grows(tmp_path):
    rng = random.Random(0)
    data = "".join(
        f"{n} {'x' * rng.randrange(200)}\n" * rng.randrange(2) + "\n" for n in range(9000)
    ).encode()
    path = tmp_path / "stdout"
    index = LineIndex(FileSource(path))
    assert (index.poll(), index.count, index.lines(0, 5), index.line_at(9)) == (False, 0, [], 0)
    for size in sorted([*rng.sample(range(len(data)), 5), 1 << 16, len(data)]):
        path.write_bytes(data[:size])
        while index.poll(50_000):
            pass
        lines = data[:size].decode().splitlines()
        assert index.count == len(lines)
        assert index.lines(0, len(lines) + 9) == lines
        assert last_lines(FileSource(path), 3000) == lines[-3000:]
        for first, offset in zip(
            rng.choices(range(len(lines)), k=40), rng.choices(range(size), k=40), strict=True
        ):
            assert index.lines(first, 30) == lines[first : first + 30]
            assert index.line_at(offset) == data.count(b"\n", 0, offset)


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        (b"\x1b[31mred\x1b[0m\r", "red"),
        (b" 10%\r 50%\r100%", "100%"),
        (b"\r 10%" * 50_000 + b"\r100%", "100%"),
        (b"x" * 200_000, "x" * LONGEST_SHOWN + CUT_MARK),
        (b"caf\xe9", "caf\ufffd"),
    ],
    ids=["colour", "bar", "long bar", "long line", "not UTF-8"],
)
def test_a_line_is_ready_to_show(line, shown):
    data = b"first\n" + line + b"\nlast"
    assert indexed(data).lines(0, 3) == last_lines(BytesSource(data), 3) == ["first", shown, "last"]
    assert indexed(b"first\n" + line).lines(1, 1) == [shown]


def test_search_goes_both_ways_in_any_case():
    # The second match lies across the border of two blocks.
    index = indexed(b"a Needle\n" + b"\n" * ((1 << 20) - 12) + "NEEDLE\nÉté\n".encode())
    second = index.count - 2
    assert [index.search("needle", line) for line in (0, 1, second, second + 1)] == [0, second, second, None]
    assert [index.search("needle", line, backwards=True) for line in (-1, second - 1, second + 9)] == [
        None,
        0,
        second,
    ]
    assert index.search("éTÉ", 0) == second + 1
    assert index.search("", 0) is None


@pytest.mark.parametrize(
    ("data", "shown"),
    [
        (b"step 1\rstep 2\rdone\r", ["step 1", "step 2", "done"]),
        (b"\r 10%|# | 1/10\r 20%|## | 2/10\ndone\n", [" 20%|## | 2/10", "done"]),
        (b"[=====>  ] 1\r[======> ] 2\r", ["[======> ] 2"]),
        (b"\router 0/2\n\rinner 1/3\x1b[A\n\rinner 2/3\x1b[A\n\rinner 3/3\x1b[A", ["outer 0/2", "inner 3/3"]),
    ],
)
def test_carriage_returns_end_lines_or_redraw_a_bar(data, shown):
    index = LineIndex(BytesSource(data))
    index.poll()
    assert index.lines(0, 9) == last_lines(BytesSource(data), 9) == shown
