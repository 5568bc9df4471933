"""A line now and then, since one cell can take many minutes."""

import asyncio
from collections.abc import Callable

from pytest_longctx.core.units import format_amount, format_usd, plural
from pytest_longctx.evaluation.evaluation import Evaluation

SECONDS_BETWEEN_LINES = 15


async def report_progress(evaluation: Evaluation, write: Callable[[str], None]) -> None:
    run, workload = evaluation.run, evaluation.setup.workload
    while True:
        await asyncio.sleep(SECONDS_BETWEEN_LINES)
        if not evaluation.lanes.busy:
            continue
        done = sum(map(len, run.samples.values()))
        planned = sum(len(workload.slots(key)) for key in workload.selected)
        facts = [
            f"{done:,} of {plural(planned, 'sample')}"
            if done < planned
            else plural(done, "sample"),
            f"{format_amount(sum(charge.tokens for charge in run.charges))} tokens sent",
            f"{evaluation.lanes.busy} in flight",
        ]
        if cost := sum(charge.cost_usd or 0 for charge in run.charges):
            facts.append(format_usd(cost))
        if failed := sum(charge.reply is None for charge in run.charges):
            facts.append(plural(failed, "failed attempt"))
        write(f"longctx: {', '.join(facts)}")
