"""The chain to replay: ours or the user's, with the user's candidates swapped in."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from torch import Tensor

from drift.chain import Backward, Chain, Op, Settings, Stage
from reprokit.errors import SetupError, first_line
from reprokit.user_code import load_definition

FUSED = "fused"


def load_chain(path: Path, settings: Settings) -> Chain:
    build = load_definition(path, "build_chain", "--chain")
    try:
        chain = build(settings)
    except SetupError:
        raise
    except Exception as error:
        raise SetupError(
            f"build_chain in {path} raised {type(error).__name__}: {first_line(error)}"
        ) from error
    if problem := _chain_problem(chain):
        raise SetupError(f"build_chain in {path} {problem}")
    return chain  # type: ignore[no-any-return]


def with_provider_as_candidate(chain: Chain) -> Chain:
    return replace(chain, stages=[replace(stage, candidate=stage.provider) for stage in chain.stages])


def with_candidates(chain: Chain, path: Path) -> Chain:
    ops = _load_candidates(chain, path)
    stages = [replace(stage, candidate=ops.get(stage.name, stage.candidate)) for stage in chain.stages]
    backward = chain.backward
    if backward and backward.fused and FUSED in ops:
        backward = replace(backward, fused=replace(backward.fused, op=ops[FUSED]))
    return replace(chain, stages=stages, backward=backward)


def _load_candidates(chain: Chain, path: Path) -> Mapping[str, Op]:
    ops = load_definition(path, "CANDIDATES", "--candidate")
    if not isinstance(ops, Mapping) or not all(map(callable, ops.values())):
        raise SetupError(f"CANDIDATES in {path} must be a dict from stage names to functions")
    known = [stage.name for stage in chain.stages]
    if chain.backward and chain.backward.fused:
        known.append(FUSED)
    for name in ops:
        if name not in known:
            raise SetupError(f"CANDIDATES in {path} names no stage: {name!r}; use {', '.join(known)}")
    return ops


def _chain_problem(chain: object) -> str | None:
    if not isinstance(chain, Chain):
        return f"returned {type(chain).__name__}; return a drift.chain.Chain"
    if not chain.stages or not all(isinstance(stage, Stage) for stage in chain.stages):
        return "must give one drift.chain.Stage or more"
    names = [stage.name for stage in chain.stages]
    if len(set(names)) < len(names):
        return "gives two stages one name; rename one"
    for tensors in (chain.inputs, chain.weights):
        if not isinstance(tensors, Mapping) or not all(isinstance(t, Tensor) for t in tensors.values()):
            return "must give inputs and weights as dicts of tensors"
    return _backward_problem(chain.backward, names, chain.weights) if chain.backward else None


def _backward_problem(backward: Backward, names: list[str], weights: Mapping[str, Tensor]) -> str | None:
    ends = [backward.fused.first, backward.fused.last] if backward.fused else []
    ends.append(backward.last)
    if not set(ends) <= set(names) or ends != sorted(ends, key=names.index):
        return f"has a backward replay over {', '.join(ends)}; name stages of the chain, in order"
    missing = [name for name in backward.parameters if name not in weights]
    return f"asks for the gradient of {missing[0]}; name one of its weights" if missing else None
