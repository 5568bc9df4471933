"""One prompt to an answer that has been checked for truncation, bought at most once."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from pytest_longctx.core.chat import Reply, Request, Usage
from pytest_longctx.core.digest import digest
from pytest_longctx.core.errors import LongctxError
from pytest_longctx.core.grid import Slot
from pytest_longctx.core.run import Run, Sample
from pytest_longctx.core.score import Outcome
from pytest_longctx.core.tokenizer import Tokenizer
from pytest_longctx.engine.budget import OverBudgetError
from pytest_longctx.engine.calibration import Mix, Scale, mix_of, probes_for, same_mix
from pytest_longctx.engine.caller import Caller, Order
from pytest_longctx.engine.lanes import Lane
from pytest_longctx.providers.base import CallError, Provider


class NotStoredError(LongctxError):
    """A replay needs a reply that the stored runs do not hold."""


@dataclass
class Gauge:
    """The calibration of one mix of text."""

    mix: Mix
    tokenizer: Tokenizer
    probes: tuple[Request, Request]
    scale: Scale | None = None
    claimed: bool = False
    done: asyncio.Event = field(default_factory=asyncio.Event)

    def predict(self, request: Request) -> int | None:
        return self.scale.predict(request, self.tokenizer) if self.scale else None


class Asker:
    """Asks the model and the judge. Either may be None, as in a replay."""

    def __init__(
        self, caller: Caller, model: Provider | None, judge: Provider | None, earlier: Run | None
    ) -> None:
        self._caller = caller
        self._model = model
        self._judge = judge
        self._earlier = earlier.samples if earlier else {}
        charges = earlier.charges if earlier else []
        self._asides = {
            charge.prompt: charge.reply
            for charge in charges
            if charge.reply and charge.purpose in ("calibration", "judge")
        }
        self._gauges: list[Gauge] = []
        self._calibrating = asyncio.Lock()

    def stored(self, sample: Sample) -> Sample | None:
        """The earlier sample that holds a usable reply to the same prompt."""
        earlier = self._earlier_at(sample.slot)
        if not (earlier and earlier.reply and earlier.prompt == sample.prompt):
            return None
        return None if self._model and earlier.score.outcome is Outcome.OUTPUT_CUT else earlier

    def gauge(self, request: Request, tokenizer: Tokenizer) -> Gauge | None:
        if not self._model or self._model.simulated or not self._model.reads_whole_prompt:
            return None
        mix = mix_of(request)
        for gauge in self._gauges:
            if gauge.tokenizer.name == tokenizer.name and same_mix(gauge.mix, mix):
                return gauge
        self._gauges.append(Gauge(mix, tokenizer, probes_for(request, tokenizer)))
        return self._gauges[-1]

    async def ask(
        self,
        sample: Sample,
        request: Request,
        tokenizer: Tokenizer,
        gauge: Gauge | None,
        lane: Lane,
        on_output: Callable[[], None],
    ) -> Sample:
        """Fill in a sample's reply and cost."""
        if earlier := self.stored(sample):
            return replace(
                sample,
                reply=earlier.reply,
                cost_usd=earlier.cost_usd,
                predicted_tokens=earlier.predicted_tokens,
            )
        if not self._model:
            if (failed := self._earlier_at(sample.slot)) and not failed.reply:
                raise CallError(f"in the stored run, {failed.score.reason}")
            raise NotStoredError(
                "the stored runs hold no reply to this prompt, which is new or has changed; "
                "ask the model again, without --longctx-replay"
            )
        order = Order(self._model, request, tokenizer, "sample", sample.prompt)
        order = replace(order, seed=_seed(sample.slot), on_output=on_output)
        if gauge and self._caller.budget.cap.usd and self._model.price(Usage(1, output_tokens=1)):
            await self.calibrate(gauge, lane)
            await gauge.done.wait()
            order = replace(order, server_tokens=gauge.predict(request))
        reply, cost = await self._caller.send(order, lane)
        return replace(sample, reply=reply, cost_usd=cost)

    async def calibrate(self, gauge: Gauge, lane: Lane) -> None:
        """Send the gauge's probes, unless another task has taken that on."""
        if gauge.claimed or not self._model:
            return
        gauge.claimed = True
        try:
            # Without a scale the report says that truncation was not checked.
            with contextlib.suppress(CallError, OverBudgetError):
                async with self._calibrating:  # so that gauges share the empty probe
                    counts = []
                    for probe in gauge.probes:
                        order = Order(
                            self._model, probe, gauge.tokenizer, "calibration", probe.digest()
                        )
                        reply = await self._send_once(order, lane)
                        if reply.finish == "overflow" or not reply.usage.input_tokens:
                            return
                        counts.append(reply.usage.input_tokens)
                gauge.scale = Scale.through([probe.tokens for probe in gauge.probes], counts)
        finally:
            gauge.done.set()

    async def judge(
        self, name: str | None, slot: Slot, requests: Sequence[Request], tokenizer: Tokenizer
    ) -> list[Reply]:
        replies, seed, earlier = [], _seed(slot), self._earlier_at(slot)
        # A stored judgement that gave no score would give none again.
        ask_again = self._judge and earlier and not earlier.score.outcome.scored
        for request in requests:
            prompt = digest(name, seed, request.digest())
            if not ask_again and (reply := self._asides.get(prompt)):
                replies.append(reply)
                continue
            if not self._judge:
                raise NotStoredError("this reply needs a judge; name one with --longctx-judge")
            async with Lane(self._caller.lanes, (0, 0)) as lane:
                order = Order(self._judge, request, tokenizer, "judge", prompt, seed)
                try:
                    replies.append((await self._caller.send(order, lane))[0])
                except CallError as error:
                    raise CallError(f"the judge failed: {error}") from None
        return replies

    def _earlier_at(self, slot: Slot) -> Sample | None:
        return self._earlier.get(slot.cell_key, {}).get(slot)

    async def _send_once(self, order: Order, lane: Lane) -> Reply:
        if order.prompt not in self._asides:
            self._asides[order.prompt] = (await self._caller.send(order, lane))[0]
        return self._asides[order.prompt]


def _seed(slot: Slot) -> str:
    """Without the suite's path, which depends on where pytest was started."""
    return digest(slot[1:])
