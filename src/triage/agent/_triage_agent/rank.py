"""This process's rank. /proc would show only the environment that the process began with."""

import os
import sys

RANK_VARIABLES = ("RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID", "LOCAL_RANK")


def find_rank() -> "int | None":
    for source in (rank_in_group, rank_as_argument, rank_in_environment):
        try:
            return source()
        except Exception:
            continue
    return None


def rank_in_group() -> int:
    return int(sys.modules["torch.distributed.distributed_c10d"].GroupMember.WORLD.rank())


def rank_as_argument() -> int:
    process = sys.modules["multiprocessing.process"].current_process()
    target = process._target
    given = dict(zip(target.__code__.co_varnames, process._args), **process._kwargs)  # noqa: B905
    rank = given["i" if target.__module__ == "torch.multiprocessing.spawn" else "rank"]
    return int.__index__(rank)


def rank_in_environment() -> int:
    return int(next(os.environ[name] for name in RANK_VARIABLES if name in os.environ))
