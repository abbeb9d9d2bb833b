"""The forward replay: each stage as provider, candidate and golden, and what it promised."""

from dataclasses import asdict, dataclass

import torch
from torch import Tensor

from drift.chain import Chain, Context, Op, Stage, Value, flatten, op_name
from drift.compare import Comparison, compare, shapes_of
from reprokit.bits import digest
from reprokit.errors import RunError
from reprokit.log import Log
from reprokit.torch_device import timed


@dataclass(frozen=True)
class Paths:
    """Each path sees only its own earlier outputs."""

    provider: Context
    candidate: Context
    golden: Context


@dataclass(frozen=True)
class StageReport:
    stage: str
    candidate: str
    repeat_bitwise_equal: bool
    chained_vs_provider: Comparison
    isolated_vs_provider: Comparison
    chained_vs_golden: Comparison
    provider_vs_golden: Comparison

    @property
    def drift(self) -> bool:
        return not self.chained_vs_provider.bitwise_equal

    @property
    def isolated_drift(self) -> bool:
        return not self.isolated_vs_provider.bitwise_equal


def replay_forward(chain: Chain, device: torch.device, repeats: int, log: Log) -> None:
    start = Context(chain.inputs, chain.weights)
    paths = Paths(start, start, start.in_fp64())
    reports = []
    for stage in chain.stages:
        with torch.no_grad():
            report, paths = _replay_stage(stage, paths, device, repeats, log)
        reports.append(report)
        _log_stage(stage, report, log)
        _require_same_shapes(stage, paths)
    first = {
        "first_drift": next((report.stage for report in reports if report.drift), None),
        "first_isolated_drift": next((report.stage for report in reports if report.isolated_drift), None),
    }
    log.details.update(first)
    log.result("drift", **first)
    log.finding(_finding(reports), blocks=[_ladder(reports, first)])


def _ladder(reports: list[StageReport], first: dict[str, str | None]) -> dict[str, object]:
    def word(report: StageReport, key: str) -> str:
        if report.stage == first[f"first_{key}"]:
            return "first drift"
        return "drifts" if getattr(report, key) else "same bits"

    return {
        "block": "table",
        "columns": ["Stage", "In the chain", "In isolation"],
        "rows": [[report.stage, word(report, "drift"), word(report, "isolated_drift")] for report in reports],
        "failing": [position for position, report in enumerate(reports) if report.drift],
        "mark": "≠",
    }


def _finding(reports: list[StageReport]) -> str:
    first = next((report for report in reports if report.drift), None)
    if first is None:
        return f"No stage drifts: all {len(reports)} give the provider's bits"
    causes = [report.stage for report in reports if report.isolated_drift and report is not first]
    more = f" (later ones with a drift of their own: {', '.join(causes)})" if causes else ""
    difference = f"{first.chained_vs_provider.max_abs:.1e}"
    return f"Stage `{first.stage}` is the first of {len(reports)} to drift, by up to {difference}{more}"


def _replay_stage(
    stage: Stage, paths: Paths, device: torch.device, repeats: int, log: Log
) -> tuple[StageReport, Paths]:
    def run(op: Op, context: Context) -> tuple[Value, float]:
        # Copies both ways: an op that works in place, or reuses its output buffer, must not change a record.
        inputs = {name: tensor.clone() for name, tensor in context.inputs.items()}
        earlier = {name: _copy(value, name) for name, value in context.earlier.items()}
        output, ms = timed(device, op, Context(inputs, context.weights, earlier))
        return _copy(output, stage.name), ms

    def run_chained() -> Value:
        output, ms = run(stage.candidate, paths.candidate)
        log.iteration(ms, stage.name, digest=digest(*flatten(output)))
        return output

    provider, _ = run(stage.provider, paths.provider)
    golden, _ = run(stage.golden or stage.provider, paths.golden)
    isolated, _ = run(stage.candidate, paths.provider)
    chained = run_chained()
    repeated = [compare(run_chained(), chained).bitwise_equal for _ in range(repeats - 1)]
    report = StageReport(
        stage=stage.name,
        candidate=op_name(stage.candidate),
        repeat_bitwise_equal=all(repeated),
        chained_vs_provider=compare(chained, provider),
        isolated_vs_provider=compare(isolated, provider),
        chained_vs_golden=compare(chained, golden, stage.atol, stage.rtol),
        provider_vs_golden=compare(provider, golden, stage.atol, stage.rtol),
    )
    return report, Paths(
        paths.provider.after(stage.name, provider),
        paths.candidate.after(stage.name, chained),
        paths.golden.after(stage.name, golden),
    )


def _log_stage(stage: Stage, report: StageReport, log: Log) -> None:
    promises = {"bitwise_when_isolated": stage.bitwise_when_isolated, "atol": stage.atol, "rtol": stage.rtol}
    log.details.setdefault("stages", []).append(asdict(report) | promises)
    broken = _broken_promises(stage, report)
    log.check(
        "stages",
        f"stage {stage.name}: {'; '.join(broken)}" if broken else None,
        stage=stage.name,
        drift=report.drift,
        isolated_drift=report.isolated_drift,
        promised_exact=stage.bitwise_when_isolated,
        repeats=report.repeat_bitwise_equal,
        vs_provider=report.chained_vs_provider.max_abs,
        vs_golden=report.chained_vs_golden.max_abs,
        provider_vs_golden=report.provider_vs_golden.max_abs,
    )


def _broken_promises(stage: Stage, report: StageReport) -> list[str]:
    broken = []
    if not report.repeat_bitwise_equal:
        broken.append("the candidate gave other bits when repeated")
    if stage.bitwise_when_isolated and report.isolated_drift:
        difference = report.isolated_vs_provider.max_abs
        broken.append(f"promised the provider's bits when isolated, but differs by up to {difference:.1e}")
    for path, comparison in (
        ("candidate", report.chained_vs_golden),
        ("provider", report.provider_vs_golden),
    ):
        if not comparison.within_tolerance:
            broken.append(
                f"the {path} is up to {comparison.max_abs:.1e} from the golden "
                f"(atol {stage.atol:g}, rtol {stage.rtol:g})"
            )
    return broken


def _require_same_shapes(stage: Stage, paths: Paths) -> None:
    actual, expected = (shapes_of(path.earlier[stage.name]) for path in (paths.candidate, paths.provider))
    if actual != expected:
        raise RunError(f"the candidate for stage {stage.name} gave shapes {actual}, the provider {expected}")


def _copy(value: object, stage: str) -> Value:
    if isinstance(value, Tensor):
        return value.clone()
    if isinstance(value, list | tuple):
        return tuple(_copy(item, stage) for item in value)
    raise RunError(f"stage {stage} returned {type(value).__name__}; return a tensor or a sequence of them")
