"""The hardware, the software and the inputs that a session ran with."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from triage.analysis.trial.code_versions import CodeVersion, code_versions, variables_read
from triage.analysis.trial.results import cell_text
from triage.analysis.trial.stats import stats_of
from triage.model.blocks import Block, Bullets, Code, Paragraph, Table, facts, table
from triage.model.environment import Device
from triage.model.provenance import Interpreter
from triage.report.report_data import ReportData
from triage.report.wording import UNKNOWN
from triage.session.model import Session, Trial
from triage.text.humanize import as_sentence, duration, listed, plural, size


def main_hardware(session: Session) -> str:
    """The cards, as a sentence."""
    kinds = Counter(_card_kind(device) for device in session.environment.devices)
    return as_sentence(listed(f"{count} x {kind}" for kind, count in kinds.items()))


def _card_kind(device: Device) -> str:
    versions = [f"{key} {device.details[key]}" for key in ("driver", "firmware") if device.details.get(key)]
    return (device.name or "card") + (f" ({', '.join(versions)})" if versions else "")


def main_versions(session: Session) -> str:
    """Those that a maintainer asks for first, as a sentence."""
    known, ran = session.environment, next(iter(session.interpreters.values()), None)
    packages = ran.packages if ran else known.packages
    versions = {
        "Python": ran.version if ran else known.interpreter.get("version"),
        **{name: packages.get(name) for name in ("torch", "ttnn")},
        "commit": (known.git.get("commit") or "")[:10],
    }
    return as_sentence(", ".join(f"{name} {version}" for name, version in versions.items() if version))


def hardware(session: Session, trials: Sequence[Trial] = ()) -> Iterator[Block]:
    sections = session.environment.sections()
    yield _facts({name: known for name, known in sections.items() if name.startswith(("host", "device"))})
    if session.kind != "file" and not session.environment.devices:
        yield Paragraph("No card was locked or watched.")
    yield _as_opened(trials or session.trials)


def _as_opened(trials: Sequence[Trial]) -> Table:
    """Each arm's first `open` record, which tells how the repro found its device."""
    by_arm: dict[str, Mapping[str, object]] = {}
    for trial in trials:
        if opened := stats_of(trial).opened:
            by_arm.setdefault(trial.arm, opened)
    keys = dict.fromkeys(
        key for fields in by_arm.values() for key in fields if key not in ("ev", "t", "note")
    )
    rows = [[key, *(cell_text(fields.get(key)) for fields in by_arm.values())] for key in keys]
    return table(("As the repro opened", *by_arm), (row for row in rows if any(row[1:])))


def software(session: Session) -> Iterator[Block]:
    known, versions = session.environment, code_versions(session)
    # What the trials ran outranks what was there before the first `before` hook.
    ran = {each.path: each for version in versions for each in version.interpreters}
    first = next(iter(ran.values()), None)
    interpreter = {"path": first.path, "version": first.version} if first else known.interpreter
    git = _git_facts(versions[0]) if versions and versions[0].commit else known.git
    if len(versions) > 1:
        yield Paragraph("The trials did not all run the same code:")
        yield _versions(versions)
    else:
        yield _facts({"interpreter": interpreter, "git": git})
    yield _packages(first.packages if first else known.packages)
    yield from _other_packages([each for version in versions for each in version.interpreters])
    yield Bullets([f"Could not be read: {gap}" for gap in known.gaps])


def _git_facts(version: CodeVersion) -> dict[str, str | None]:
    changes = {"changes": _patch_text(version)} if version.changes or version.other_changes else {}
    return {"commit": version.commit, "dirty": "yes" if changes else "no", **changes}


def _patch_text(version: CodeVersion) -> str:
    patch = version.changes and (version.changes.stored or "too large to keep")
    others = version.other_changes and f"{plural(version.other_changes, 'unrelated file')} left out"
    return "; ".join(part for part in (patch, others) if isinstance(part, str))


def _versions(versions: Sequence[CodeVersion]) -> Table:
    rows = [
        (
            listed([str(trial.number) for trial in version.trials]),
            listed(dict.fromkeys(trial.arm for trial in version.trials)),
            version.commit or "",
            _patch_text(version),
            ", ".join(f"{each.path} {each.version or UNKNOWN}" for each in version.interpreters),
            listed([file.stored or file.path for file in version.files]) if version.files else "",
        )
        for version in versions
    ]
    return table(("Trials", "Arm", "Commit", "Local changes", "Interpreter", "Files that differ"), rows)


def _packages(packages: Mapping[str, str]) -> Code:
    text = " ".join(f"{name}=={version}" for name, version in packages.items())
    return Code(textwrap.fill(text, 110, break_long_words=False, break_on_hyphens=False))


def _other_packages(interpreters: Sequence[Interpreter]) -> Iterator[Block]:
    shown = list(interpreters[:1])
    for each in interpreters:
        if each.version and all(each.packages != other.packages for other in shown):
            first = shown[0].packages
            shown.append(each)
            lacking = [name for name in first if name not in each.packages]
            differing = dict(item for item in each.packages.items() if item not in first.items())
            lacks = f", and lacks {listed(lacking, 20)}" if lacking else ""
            yield Paragraph(f"{each.path} differs in these{lacks}:")
            yield _packages(differing)


def variables(session: Session, trials: Sequence[Trial] = ()) -> Iterator[Block]:
    if read := variables_read(session, trials or session.trials):
        yield Paragraph("Variables that the code read:")
        lines = (f"{name} (secret)" if value is None else f"{name}={value}" for name, value in read.items())
        yield Code("\n".join(lines))
    if session.environment.variables:
        yield Paragraph("Inherited variables that are known to matter:")
        yield Code("\n".join(f"{name}={value}" for name, value in session.environment.variables.items()))
    elif session.environment.host:
        yield Paragraph("No variable that is known to matter was inherited.")


def limits(session: Session) -> Iterator[Block]:
    plan = session.plan
    stops = {", until one fails": plan.until_fail, ", until decided": plan.until_decided}
    until = "".join(text for text, applies in stops.items() if applies)
    allowed = {
        "trials": f"at most {plan.trials} in all" if plan.search else f"{plan.trials} per arm{until}",
        "stall": f"{duration(plan.stall)}, then {duration(plan.grace_seconds)} of grace",
        "startup": duration(plan.allowance("startup")),
        "teardown": duration(plan.allowance("teardown")),
    }
    hooks = {f"{hook} hook": command for hook, command in plan.hooks.items()}
    yield facts({"stall": duration(plan.stall)} if session.kind == "file" else allowed | hooks)


def _facts(sections: Mapping[str, Mapping[str, str | None]]) -> Table:
    rows = [
        (f"{section} {key}", UNKNOWN if value is None else value)
        for section, known in sections.items()
        for key, value in known.items()
    ]
    return table(("Fact", "Value"), rows)


def inputs(session: Session) -> Iterator[Block]:
    rows = [
        (file.path, file.role, size(file.size), file.sha256, file.stored or "only hashed")
        for file in sorted(session.inputs, key=lambda file: file.role in ("helper", "loaded"))
    ]
    yield table(("File", "Role", "Size", "SHA-256", "Copy"), rows, optional=("Copy",))


def redaction(report: ReportData) -> Iterator[Block]:
    if not report.redacted:
        return
    found = dict.fromkeys(f"{each.what} by {each.stand_in}" for each in report.replaced)
    yield Paragraph("Redaction replaced:" if found else "Redaction found nothing to replace.")
    yield Bullets(list(found))
    if report.unchecked:
        yield Paragraph("These files are binary, so redaction could not check them in full:")
        yield Bullets(report.unchecked)
