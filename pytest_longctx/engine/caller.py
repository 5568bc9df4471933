"""One request to a reply: deadlines, retries, pace and budget."""

import asyncio
import random
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from pytest_longctx.core.chat import Message, Reply, Request, ToolCall
from pytest_longctx.core.errors import LongctxError
from pytest_longctx.core.run import Charge, Purpose
from pytest_longctx.core.tokenizer import Tokenizer
from pytest_longctx.engine.budget import Amount, Budget, OverBudgetError, ceiling_price, is_billed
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

    async def send(self, order: Order, lane: Lane | None) -> tuple[Reply, float | None]:
        """Return the reply and what it cost, with a pipeline's readers.

        A request that others wait for, lane in hand, must not queue behind them: it has no lane.
        """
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

    async def _persist(self, order: Order, lane: Lane | None) -> tuple[Reply, float | None]:
        model = order.model
        if model not in self._paces:
            self.budget.check(model)
            self._paces[model] = Pace(model.requests_per_minute, model.tokens_per_minute)
        pace = self._paces[model]
        attempts = strikes = 0
        while True:
            await pace.wait(order.server_tokens or order.request.tokens)
            sent_at = time.monotonic()
            attempts += 1
            try:
                return await self._attempt(order)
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
            if lane:
                await lane.queue_again()

    def _is_hopeless(self, error: TransientError, model: Provider, strikes: int) -> bool:
        never_up = error.unreachable and model not in self._answered
        return (
            strikes > self._patience.retries
            or (never_up and strikes >= ATTEMPTS_AT_A_SILENT_ADDRESS)
            or (error.retry_after or 0) > LONGEST_RETRY_AFTER
        )

    async def _attempt(self, order: Order) -> tuple[Reply, float | None]:
        model, request = order.model, order.request
        ceiling = ceiling_price(model, request, order.server_tokens or request.tokens)
        reserved = self.budget.amount(request.tokens, ceiling) if is_billed(model) else Amount()
        await self.budget.reserve(reserved)
        if self.stopped:
            self.budget.settle(reserved, Amount())
            raise StoppedError(self.stopped)
        charge = Charge(order.purpose, request.tokens, prompt=order.prompt, budget_usd=ceiling)
        free = None if ceiling is None else 0.0
        readers: list[float | None] = []
        try:
            reply = _encodable(await self._complete(order, readers))
        except CallError as error:
            if not error.billed:
                charge = replace(charge, cost_usd=free)
            if isinstance(error, TransientError) and error.unreachable:
                charge = replace(charge, tokens=0, budget_usd=free)
            raise
        else:
            cost = None if reply.usage.input_tokens is None else model.price(reply.usage)
            charge = _answered(charge, reply, free if reply.finish == "overflow" else cost)
            if model.delegates:
                charge = replace(charge, tokens=reply.usage.input_tokens or 0)
            own = [charge.cost_usd] if _is_own(model, charge) else []
            return reply, total_cost(*own, *readers)
        finally:
            used = Amount()
            if _is_own(model, charge):
                self._journal.charge(charge)
                used = used if model.simulated else self.budget.charged(charge)
            self.budget.settle(reserved, used)

    async def _complete(self, order: Order, readers: list[float | None]) -> Reply:
        """`readers` gets the cost of each request that the model makes of another."""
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
            inner = replace(
                order, model=reader, request=request, purpose="pipeline", server_tokens=None
            )
            reply, cost = await self.send(inner, None)
            readers.append(cost)
            return reply

        try:
            async with deadline:
                return await order.model.complete(order.request, Call(alive, ask, order.seed))
        except TimeoutError:
            raise _TimeoutError(
                f"no output for {allowed:g} s; for a slow server, raise --longctx-timeout"
            ) from None
        except (CallError, OverBudgetError, StoppedError):
            raise
        except LongctxError as error:  # such as a reader that has no profile
            raise FatalError(str(error), billed=False) from None
        except Exception as error:  # A provider from a conftest.py may raise anything.
            raise CallError(f"the provider raised {type(error).__name__}: {error}") from None


def total_cost(*parts: float | None) -> float | None:
    return None if None in parts else sum(part or 0.0 for part in parts)


def _is_own(model: Provider, charge: Charge) -> bool:
    """A pipeline's readers are on the books already, unlike usage that it reports itself."""
    return not model.delegates or bool(charge.reply and charge.reply.usage.input_tokens)


def _answered(charge: Charge, reply: Reply, cost: float | None) -> Charge:
    kept = replace(reply, retrieved=None)
    if charge.purpose == "sample":
        kept = replace(kept, text="", tool_calls=())
    taken = charge.budget_usd if cost is None else cost
    return replace(charge, reply=kept, cost_usd=cost, budget_usd=taken)


def _encodable(reply: Reply) -> Reply:
    """Replace the half characters that a stream can end in, which no file could hold."""

    def whole(text: str) -> str:
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")

    calls = tuple(ToolCall(whole(call.name), whole(call.arguments)) for call in reply.tool_calls)
    return replace(reply, text=whole(reply.text), tool_calls=calls)
