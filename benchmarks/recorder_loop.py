"""The recorder's CPU time a trial, early and late in a long session. No child runs, and nothing is synced."""

import argparse
import tempfile
import time
from pathlib import Path

from triage.model import journal
from triage.model.ops import TrialOps
from triage.model.plan import Arm, Plan
from triage.model.trial_stats import TrialStats
from triage.recorder.context import RecorderContext
from triage.recorder.op_comparison import Comparer
from triage.recorder.pool.recovery import copy_record
from triage.recorder.scheduler import next_trial
from triage.session.layout import create_session

WINDOW = 200
PLANS = {
    "plain": {},
    "--ops hash --until-fail": {"ops": "hash", "until_fail": True},
    "--until-decided": {"until_decided": True},
}


def run_trial(context, comparer, number):
    now, arm = time.time(), next_trial(context.session).arm
    records = [
        journal.TrialStarted(now, number, arm),
        journal.ProvenanceAssigned(now, number, 1),
        journal.ChildStarted(now, number, 1),
        *[journal.OpsRead(now, number, TrialOps(5, 5, "same"))] * bool(context.plan.ops),
        journal.NoteAdded(now, "A note that every worker sends."),
        journal.TrialMeasured(now, number, TrialStats()),
        journal.TrialEnded(now, number, "pass", "loop", "exit 0"),
    ]
    for record in records:
        assert comparer.is_done(record)
        copy_record(context, record)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=10_000)
    most = parser.parse_args().trials
    for name, options in PLANS.items():
        with tempfile.TemporaryDirectory() as folder:
            plan = Plan("loop", ("true",), (Arm("a"), Arm("b")), trials=most, **options)
            context = RecorderContext(create_session(Path(folder), plan, "0"))
            comparer, clock = Comparer(context), [time.process_time()]
            with context.journal.batch():
                for number in range(1, most + 1):
                    run_trial(context, comparer, number)
                    clock.append(time.process_time())
            context.close()
        ends = [end for end in (200, 2_000, 10_000) if end <= most]
        costs = (f"{(clock[end] - clock[end - WINDOW]) / WINDOW * 1e3:.2f} ms at {end:,}" for end in ends)
        print(f"{name}: {', '.join(costs)}")


if __name__ == "__main__":
    main()
