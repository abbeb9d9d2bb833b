"""What an op reads and writes, worked out once from its schema."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from ..oplog.layout import OpFlag
from . import torch

UNSET = re.compile(r"(new_)?empty(_like|_strided|_permuted|_quantized)?|_empty_.*affine_quantized")
# These take only the shape, dtype and device of their first argument.
LIKE = re.compile(r".*_like|new_(empty|empty_strided|zeros|ones|full)")
OVERWRITES = re.compile(
    r"(_foreach_)?(copy|fill|zero|normal|uniform|random|bernoulli|exponential|geometric|cauchy|log_normal)_"
)
PLAIN_TYPE = re.compile(r"(Optional\[)?(Tensor|(List\[)?(int|SymInt|float|bool|number|str)\]?)\]?")
HOST_READS = {"_local_scalar_dense", "item", "is_nonzero", "equal", "allclose"}
COPIES = {"_to_copy", "copy_"}
# They touch no element, though their schemas do not say so.
NO_WORK = re.compile(
    r"_unsafe_view|unsafe_(split|split_with_sizes|chunk)|record_stream|set_|resize_(as_)?|is_(pinned|same_size)"
    r"|sym_.*|_has_compatible_shallow_copy_type|_fused_sdp_choice|_nested_tensor_(size|strides|storage_offsets)"
)
NO_WORK_NAMESPACES = {"prim", "profiler"}
COLLECTIVE_NAMESPACES = {"c10d", "_c10d_functional", "c10d_functional", "_c10d_functional_autograd"}
# Outputs whose bits are wholly or partly left as the allocator gave them, by name or by position.
SCRATCH_NAMES = {"philox_seed", "philox_offset", "rng_state", "unused", "debug_attn_mask", "reserve"}
SCRATCH_POSITIONS = {
    "cudnn_batch_norm": (3,),
    "_batch_norm_with_update": (3,),
    "_cudnn_rnn": (3, 4),
    "mkldnn_rnn_layer": (3,),
    "_ctc_loss": (1,),
    "_scaled_dot_product_efficient_attention": (1,),
    "_efficient_attention_forward": (1,),
}
# If one of these is zero or false, an op that could draw random numbers draws none.
RANDOM_SWITCHES = {"dropout_p", "dropout", "train", "training"}
# Without the first, a write does not count in a tensor's version. Without the others, `conj` does nothing.
VERSIONS = (torch._C.DispatchKey.ADInplaceOrView,)
LAZY_SIGNS = (torch._C.DispatchKey.Conjugate, torch._C.DispatchKey.Negative)


@dataclass(frozen=True)
class Argument:
    position: int
    name: str
    default: object = None

    def value(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return args[self.position] if self.position < len(args) else kwargs.get(self.name, self.default)


@dataclass(frozen=True)
class OpSchema:
    name: str
    call: Any
    flags: int = 0
    is_logged: bool = True
    # Such as `to` and `reshape` in inference mode. They are logged by their parts, since they may copy.
    may_be_view: bool = False
    is_copy: bool = False
    has_varying_flags: bool = False
    # It reads all of its arguments, and each is a single tensor or a plain value.
    has_plain_arguments: bool = False
    # It writes none of its arguments.
    has_plain_result: bool = False
    written: tuple[Argument, ...] = ()
    # Positions and names of the arguments whose bits it does not read.
    unread: frozenset[int | str] = frozenset()
    # The positions of the results that are no arguments, or None if all are to be taken.
    results: tuple[int, ...] | None = None
    scratch: tuple[int, ...] = ()
    random_switches: tuple[Argument, ...] = ()
    generator: Argument | None = None
    # The dispatch keys that its kernel needs for the ops that it calls. torch turns them off under a mode.
    inner_keys: tuple[Any, ...] = ()


def schema_of(op: Any) -> OpSchema:
    if not isinstance(op, torch._ops.OpOverload):
        return OpSchema(op.name(), op, OpFlag.OPAQUE)
    schema = op._schema
    namespace, _, name = schema.name.partition("::")
    # Calling the C++ function saves a Python frame.
    call = op._op if type(op) is torch._ops.OpOverload else op
    if namespace in NO_WORK_NAMESPACES or NO_WORK.fullmatch(name) or torch.Tag.inplace_view in op.tags:
        return OpSchema(name, call, is_logged=False)
    if op.is_view:
        return OpSchema(name, call, is_logged=False, may_be_view=is_composite(op))
    arguments = [Argument(i, each.name, each.default_value) for i, each in enumerate(schema.arguments)]
    written = [each for each in arguments if _is_written(schema.arguments[each.position])]
    unread = [each for each in written if schema.arguments[each.position].is_out]
    flags = _flags(op, namespace, name)
    if namespace == "aten" and (flags & OpFlag.OVERWRITES or LIKE.fullmatch(name)):
        unread += arguments[:1]
    results = tuple(i for i, each in enumerate(schema.returns) if not _is_written(each))
    if namespace == "c10d":
        # Their schemas do not say that they write their first argument.
        written, results = arguments[:1] if name.endswith("_") else [], ()
    scratch = [i for i in results if schema.returns[i].name in SCRATCH_NAMES]
    is_copy = namespace == "aten" and name in COPIES
    return OpSchema(
        name if namespace == "aten" else f"{namespace}.{name}",
        call,
        flags,
        is_copy=is_copy,
        has_varying_flags=is_copy or bool(flags & OpFlag.RANDOM),
        has_plain_arguments=not unread and all(map(_is_plain, schema.arguments)),
        has_plain_result=not written,
        written=tuple(written),
        unread=frozenset(key for each in unread for key in (each.position, each.name)),
        results=None if len(results) == len(schema.returns) else results,
        scratch=(*scratch, *SCRATCH_POSITIONS.get(name, ())) if namespace == "aten" else (),
        random_switches=tuple(each for each in arguments if each.name in RANDOM_SWITCHES),
        generator=next((each for each in arguments if each.name == "generator"), None),
        inner_keys=VERSIONS if re.fullmatch(r"_foreach_\w+_", name) else LAZY_SIGNS * (namespace != "aten"),
    )


def is_composite(op: Any) -> bool:
    return bool(torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), "CompositeImplicitAutograd"))


def _is_plain(argument: Any) -> bool:
    """A keyword that says how the result is stored shows in the result's type, and need not be digested."""
    if argument.kwarg_only:
        return argument.name in ("dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking")
    return PLAIN_TYPE.fullmatch(str(argument.real_type)) is not None


def _is_written(argument: Any) -> bool:
    return argument.alias_info is not None and bool(argument.alias_info.is_write)


def _flags(op: Any, namespace: str, name: str) -> int:
    holds = {
        OpFlag.RANDOM: torch.Tag.nondeterministic_seeded in op.tags and "backward" not in name,
        OpFlag.UNSET: namespace == "aten" and UNSET.fullmatch(name),
        OpFlag.OVERWRITES: namespace == "aten" and OVERWRITES.fullmatch(name),
        OpFlag.HOST_READ: namespace == "aten" and name in HOST_READS,
        OpFlag.COLLECTIVE: namespace in COLLECTIVE_NAMESPACES,
    }
    return sum(flag for flag, is_set in holds.items() if is_set)
