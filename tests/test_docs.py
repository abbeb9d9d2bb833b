"""The manual's commands run, its links lead somewhere, and its reference is whole."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from fake_cards import tenstorrent_host
from warm_triage import warm_command

from triage.cli.parser import build_parser, flags_of
from triage.model.search_table import SEARCHES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# The commands run as written, but for one trial an arm, and two failing ones for a search.
# A shipped repro has tests of its own and takes
# minutes, so it ends as soon as it has parsed its arguments.
SHIM = """#!{python} -IS
import os, sys
words = sys.argv
if words[1:2] == ["run"] and words[2] in ("stage-drift", "grid-sample-trace", "naf-sampler"):
    os.environ["PYTHONPATH"] = os.path.abspath("parse_only")
is_search = words[1] in {searches}
if is_search:
    os.environ["FAILS"] = "1"
if words[1] == "run" or is_search or "--trials" in words:
    at = words.index("--") if "--" in words else len(words)
    words[at:at] = ["--trials", "2" if is_search else "1"]
if words[1:2] == ["rerun"]:
    words.append("--yes")
os.execv(sys.executable, {triage} + words[1:])
"""
NO_ANSWER = re.compile(
    r"The search stopped at its cap|The good end, \w+, fails too|It fails outside any test|There is no op"
)
PARSE_ONLY = """import argparse, sys
parse = argparse.ArgumentParser.parse_args
argparse.ArgumentParser.parse_args = lambda *words: sys.exit(not parse(*words))
"""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    # CI itself runs the ones that install, and the test of a bisect has a repository.
    return [line.removeprefix("git bisect run ") for line in lines if not line.startswith(("make", "pip"))]


def set_the_scene(bench, page):
    bench.script("healthy(); assert 'FAILS' not in os.environ")
    bench.script("healthy()", "op.py")
    bench.script("healthy()", "train.py")
    for name, language in (
        ("op.py", "python"),
        ("product.py", "python"),
        ("dispatch_ab.py", "python"),
        ("plan.toml", "toml"),
    ):
        if f"as `{name}`" in page.read_text():
            (bench.folder / name).write_text(blocks(page, language)[0])
    if any(command.startswith("triage bisect") for command in commands(page)):
        commit = "git -c user.name=test -c user.email=test@example.invalid commit -q --allow-empty -m step"
        shell(bench, f"git init -q && {commit} && git tag v1.2 && {commit}")
        bench.tool("make", "true")
    (bench.folder / "parse_only").mkdir()
    (bench.folder / "parse_only/sitecustomize.py").write_text(PARSE_ONLY)
    (bench.folder / "bin/triage").write_text(
        SHIM.format(python=sys.executable, triage=warm_command(), searches=SEARCHES)
    )
    (bench.folder / "bin/triage").chmod(0o755)
    bench.tool("python", f'exec {sys.executable} "$@"')
    (bench.folder / "repros").symlink_to(ROOT / "repros")
    made = bench.run(command=["python", "repro.py"])
    os.rename(bench.folder / made["session"], bench.folder / "sessions/NAME")
    os.rename(bench.folder / made["bundle"], bench.folder / "hang.zip")
    for example in ROOT.glob("sessions/example-*.zip"):
        shutil.copy(example, bench.folder / "sessions")


def shell(bench, command):
    env = {**os.environ, **bench.env}
    return subprocess.run(["bash", "-c", command], cwd=bench.folder, env=env, capture_output=True, text=True)


def check(bench, command):
    """Runs it, and checks what it says. These scripts do without torch, which takes seconds to import."""
    done = shell(bench, command)
    answer = done.stdout.partition("\n")[0]
    if command.startswith("triage why "):
        assert done.returncode == 0 and "AssertionError" in answer, done
    elif command.startswith("triage diff ") or ("--ops" in command and done.returncode == 125):
        assert done.returncode == 125 and "torch or ttnn op" in answer, done
    elif re.match(rf"triage ({'|'.join(SEARCHES)}) ", command):
        # A crash exits with 1 too, as a search with no answer does.
        assert NO_ANSWER.match(answer) and done.returncode == 1 and "\nBundle: " in done.stdout, done
    else:
        # `open` has read its input by the time that it asks for a terminal.
        refusal = "holds a card" if command == "triage attach" else "The console needs a terminal"
        assert done.returncode == 0 or refusal in done.stderr, done


def test_a_wrong_flag_of_a_shipped_repro_would_fail_a_page(bench):
    set_the_scene(bench, ROOT / "docs/repros.md")
    done = shell(bench, "triage run grid-sample-trace -- --itres 500")
    assert done.returncode == 125
    assert "--itres" in done.stdout


@pytest.mark.parametrize("page", list(filter(commands, PAGES)), ids=lambda page: page.name)
def test_the_commands_of_a_page_run(bench, page):
    set_the_scene(bench, page)
    for command in commands(page):
        check(bench, command)


def readme_commands():
    """Returns its first command, and those of its table of symptoms."""
    page = ROOT / "README.md"
    table = page.read_text().partition("## From symptom to command")[2].partition("\n\n`--stall`")[0]
    return list(dict.fromkeys([blocks(page, "text")[0].strip(), *re.findall(r"`(triage [^`]+)`", table)]))


def test_the_commands_for_each_symptom_run(bench):
    set_the_scene(bench, ROOT / "docs/narrow-it-down.md")
    for name in ("train.py", "reference.py", "port.py"):
        shutil.copy(bench.folder / "repro.py", bench.folder / name)
    bench.tool("devrun", 'shift 3; exec "$@"')
    bench.tool("torchrun", 'shift 2; exec python "$@"')
    bench.tool("pytest", "exec python repro.py")
    for command in sorted(readme_commands(), key=lambda command: "--devices" in command):
        if "--devices" in command:
            tenstorrent_host(bench)
        check(bench, command)


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), (name, anchor)


def test_the_reference_has_every_command_and_flag():
    reference = (ROOT / "docs/commands.md").read_text()
    for name, parser in build_parser()[1].items():
        flags = [flag for flag in flags_of(parser) if flag.startswith("--") and flag != "--help"]
        assert [word for word in (f"triage {name}", *flags) if f"`{word}" not in reference] == []


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("demo", "Simulated: "),
        ("h200-stall", "torch.cuda.synchronize()"),
        ("h200-kernel", "wait_for_peer_flag"),
        ("h200-divergence", "coordinates differ"),
        ("h200-ops", "transformer.h.11.attn"),
        ("h200-why", "repro.py (51 lines, no data) fails in the same way in 10 of 10"),
    ],
)
def test_the_example_bundles_open(bench, name, said):
    assert said in bench.triage("report", ROOT / f"sessions/example-{name}.zip").stdout
