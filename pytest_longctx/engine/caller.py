"""One request to a reply: deadlines, retries, pace and budget."""

import asyncio
import random
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from pytest_longctx.core.chat import Message, Reply, Request, ToolCall, Usage
from pytest_longctx.core.errors import LongctxError
from pytest_longctx.core.run import Charge, Purpose
from pytest_longctx.core.tokenizer import Tokenizer
from pytest_longctx.engine.budget import Amount, Budget
from pytest_longctx.engine.journal import Journal
from pytest_longctx.engine.lanes import Lane, Lanes, Pace
from pytest_longctx.haystack.length import length_of
from pytest_longctx.providers.base import Call, CallError, FatalError, Provider, TransientError

STALL_SECONDS = 300
LONGEST_RETRY_AFTER = 600
LONGEST_BACKOFF = 15
ATTEMPTS_AT_A_SILENT_ADDRESS = 3
FAILURES_IN_AN_OUTAGE = 8


class StoppedError(LongctxError):
    """The run has stopped sending, for the reason given."""


class _TimeoutError(TransientError):
    pass


@dataclass(frozen=True)
class Patience:
    timeout: float = 900
    """Seconds until the first output: a long prefill sends nothing, not even headers."""
    retries: int = 8


@dataclass(frozen=True)
class Order:
    """A request, with all that is needed to send it and account for it."""

    model: Provider
    request: Request
    tokenizer: Tokenizer
    purpose: Purpose
    prompt: str
    """What the journal files the reply under."""
    seed: str = ""
    server_tokens: int | None = None
    """The calibrated input count."""
    on_output: Callable[[], None] = lambda: None


def ceiling_price(model: Provider, request: Request, input_tokens: int) -> float | None:
    """The most that a request should cost: a tenth more input, and its whole output limit."""
    tokens = round(input_tokens * 1.1)
    written = tokens if request.prefix else None
    output = model.output_limit(request)
    return model.price(Usage(tokens, cache_write_tokens=written, output_tokens=output))


class Caller:
    def __init__(
        self,
        *,
        lanes: Lanes,
        budget: Budget,
        journal: Journal,
        patience: Patience,
        connect: Callable[[str], Provider],
    ) -> None:
        self.lanes = lanes
        self.budget = budget
        self._journal = journal
        self._patience = patience
        self._connect = connect
        self._paces: dict[Provider, Pace] = {}
        self._answered: set[Provider] = set()
        self._failures_in_a_row = 0
        self._outage: str | None = None

    @property
    def stopped(self) -> str | None:
        """Why nothing more is sent. A reply that cannot be kept is not worth buying."""
        return self._outage or self._journal.trouble

    async def send(self, order: Order, lane: Lane) -> tuple[Reply, float | None]:
        """Return the reply and what the model charged for it."""
        try:
            reply, cost = await self._persist(order, lane)
        except FatalError as error:
            self._outage = self._outage or str(error)
            raise
        except TransientError as error:
            self._failures_in_a_row += 1
            if error.unreachable or self._failures_in_a_row >= FAILURES_IN_AN_OUTAGE:
                self._outage = self._outage or str(error)
            raise
        self._failures_in_a_row = 0
        self._answered.add(order.model)
        self.lanes.widen()
        return reply, cost

    async def _persist(self, order: Order, lane: Lane) -> tuple[Reply, float | None]:
        model = order.model
        if model not in self._paces:
            self._paces[model] = Pace(model.requests_per_minute, model.tokens_per_minute)
        pace = self._paces[model]
        attempts = strikes = 0
        while True:
            await pace.wait(order.server_tokens or order.request.tokens)
            sent_at = time.monotonic()
            attempts += 1
            try:
                return await self._attempt(order, lane)
            except TransientError as error:
                # Waiting out a timeout takes minutes, so fewer of them are allowed.
                strikes += 2 if isinstance(error, _TimeoutError) else 1
                if self._is_hopeless(error, model, strikes):
                    raise TransientError(
                        f"{error} (gave up after attempt {attempts}; "
                        "once that is mended, --longctx-resume finishes the run)",
                        unreachable=error.unreachable,
                    ) from None
                backoff = min(LONGEST_BACKOFF, 2**attempts / 8) * (1 + random.random()) / 2
                delay = backoff if error.retry_after is None else error.retry_after
                if error.throttled:
                    self.lanes.narrow(sent_at)
                    pace.hold_off(error.retry_after or 0)
            await asyncio.sleep(delay)
            if order.purpose != "pipeline":  # which borrows its caller's lane
                await lane.queue_again()

    def _is_hopeless(self, error: TransientError, model: Provider, strikes: int) -> bool:
        never_up = error.unreachable and model not in self._answered
        return (
            strikes > self._patience.retries
            or (never_up and strikes >= ATTEMPTS_AT_A_SILENT_ADDRESS)
            or (error.retry_after or 0) > LONGEST_RETRY_AFTER
        )

    async def _attempt(self, order: Order, lane: Lane) -> tuple[Reply, float | None]:
        model, request = order.model, order.request
        ceiling = ceiling_price(model, request, order.server_tokens or request.tokens)
        reserved = Amount() if model.simulated else self.budget.amount(request.tokens, ceiling)
        await self.budget.reserve(reserved)
        if self.stopped:
            self.budget.settle(reserved, Amount())
            raise StoppedError(self.stopped)
        reply, cost, used = None, None, reserved
        try:
            reply = _encodable(await self._complete(order, lane))
            if reply.finish == "overflow":
                cost = None if ceiling is None else 0.0
            elif reply.usage.input_tokens is not None:
                cost = model.price(reply.usage)
            if cost is not None and reserved.usd:
                used = Amount(usd=cost)
            return reply, cost
        except CallError as error:
            if not error.billed and ceiling is not None:
                cost = 0.0
            if isinstance(error, TransientError) and error.unreachable:
                used = Amount()
            raise
        finally:
            self.budget.settle(reserved, used)
            kept = reply and replace(reply, retrieved=None)
            if kept and order.purpose == "sample":
                kept = replace(kept, text="", tool_calls=())
            held = used.usd if reserved.usd else None
            self._journal.charge(
                Charge(order.purpose, request.tokens, kept, cost, order.prompt, held)
            )

    async def _complete(self, order: Order, lane: Lane) -> Reply:
        allowed = self._patience.timeout
        deadline = asyncio.timeout(allowed)

        def alive() -> None:
            nonlocal allowed
            allowed = min(self._patience.timeout, STALL_SECONDS)
            if not deadline.expired():
                deadline.reschedule(asyncio.get_running_loop().time() + allowed)
            order.on_output()

        async def ask(name: str, messages: list[Message]) -> Reply:
            reader = self._connect(name)
            if reader.simulated:
                raise FatalError(f"{name} is a simulation; a `python:` model must ask a real one")
            tokens = length_of(messages, (), order.tokenizer)
            request = replace(order.request, messages=messages, tokens=tokens, prefix=None)
            inner = Order(reader, request, order.tokenizer, "pipeline", order.prompt, order.seed)
            return (await self.send(inner, lane))[0]

        try:
            async with deadline:
                return await order.model.complete(order.request, Call(alive, ask, order.seed))
        except TimeoutError:
            raise _TimeoutError(
                f"no output for {allowed:g} s; for a slow server, raise --longctx-timeout"
            ) from None
        except LongctxError:
            raise
        except Exception as error:  # A provider from a conftest.py may raise anything.
            raise CallError(f"the provider raised {type(error).__name__}: {error}") from None


def _encodable(reply: Reply) -> Reply:
    """Replace the half characters that a stream can end in, which no file could hold."""

    def whole(text: str) -> str:
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")

    calls = tuple(ToolCall(whole(call.name), whole(call.arguments)) for call in reply.tool_calls)
    return replace(reply, text=whole(reply.text), tool_calls=calls)
