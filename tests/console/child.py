"""A repro whose arm names what it does: `short` ends, `hangs` sticks, `hostile` shouts, any other loops."""

import json
import os
import random
import sys
import threading
import time

HOSTILE = (
    "[/lib/x.so] [bold red]x[/] [@click=app.quit]y",
    "\x1b[2J\x1b]2;owned\x07\x1b[?1049l",
    "宽字符 👩‍🔬 e\u0301\u0301 \u202eevil \u200b\u00a0",
    "\r\t\x00\x08\x9b",
    "w" * 5000,
    "",
    "') app.quit('",
)


def say(**fields):
    print(json.dumps(fields), flush=True)


def shout(chance, i):
    def text():
        return chance.choice(HOSTILE)

    print(text(), file=chance.choice([sys.stdout, sys.stderr]))
    os.write(2, chance.randbytes(20))
    ms = chance.choice([1.0, 1.1, 1.2, 1.3, 0, -1, 1e12, None, text()])
    say(ev="iter", i=chance.choice([i, i, i, 0, 10**17]), ms=ms, case=text()[:60], digest=text()[:70])
    if i % 20 == 0:
        say(ev="result", table=text()[:60], ok=chance.random() < 0.5, **{text(): [text(), {"a": ms}]})
        say(
            ev="result",
            table="divergence",
            size=ms,
            coordinates=ms,
            of=chance.choice([0, 9]),
            max_difference=0,
        )
        say(ev="result", table="stages", stage=text(), drift=ms, isolated_drift=text())
        say(**{text(): text()})


def wait_for_device():
    threading.Event().wait()


def main(arm):
    chance = random.Random(7)
    note(f"opened {arm}")
    try:
        say(ev="open", note=HOSTILE[0] if arm == "hostile" else None)
        for i in range({"short": 5, "hangs": 5, "hostile": 120}.get(arm, 6000)):
            shout(chance, i) if arm == "hostile" else say(ev="iter", i=i, ms=10 + len(arm), digest="feed")
            time.sleep(0.01)
        if arm in ("hangs", "hostile"):
            wait_for_device()
        say(ev="done")
    finally:
        note(f"closed {arm}")


def note(text):
    with open("device.log", "a") as file:
        print(text, file=file)


main(sys.argv[1])
