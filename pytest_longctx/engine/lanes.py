"""Who may send next, and when."""

import asyncio
import heapq
import itertools
import time
from collections import deque
from types import TracebackType

Priority = tuple[int, int]


class Lanes:
    """Lets a bounded number of requests fly, lowest priority first, fewer under throttling."""

    def __init__(self, width: int) -> None:
        self.busy = 0
        self._width = width
        self._open = float(width)
        self._narrowed_at = 0.0
        self._waiting: list[tuple[Priority, int, asyncio.Future[None]]] = []
        self._arrivals = itertools.count()

    async def enter(self, priority: Priority) -> None:
        turn = asyncio.get_running_loop().create_future()
        heapq.heappush(self._waiting, (priority, next(self._arrivals), turn))
        self._admit_soon()
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():  # Its turn had just come.
                self.leave()
            raise

    def leave(self) -> None:
        self.busy -= 1
        self._admit_soon()

    def widen(self) -> None:
        self._open = min(self._width, self._open + 1 / self._open)

    def narrow(self, sent_at: float) -> None:
        """Halve the width, once for all the requests that were in flight together."""
        if sent_at > self._narrowed_at:
            self._open = max(1.0, self._open / 2)
            self._narrowed_at = time.monotonic()

    def _admit_soon(self) -> None:
        # A tick later, so that all who were just woken can queue and be ranked.
        asyncio.get_running_loop().call_soon(self._admit)

    def _admit(self) -> None:
        while self._waiting and self.busy < int(self._open):
            turn = heapq.heappop(self._waiting)[-1]
            if not turn.cancelled():
                self.busy += 1
                turn.set_result(None)


class Lane:
    """One task's place in the lanes."""

    def __init__(self, lanes: Lanes, priority: Priority) -> None:
        self._lanes = lanes
        self._priority = priority
        self._held = False

    async def __aenter__(self) -> "Lane":
        await self._lanes.enter(self._priority)
        self._held = True
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: object, trace: TracebackType | None
    ) -> None:
        self._leave()

    async def queue_again(self) -> None:
        """Give way if the lanes have narrowed since this one was entered."""
        self._leave()
        await self.__aenter__()

    def _leave(self) -> None:
        if self._held:
            self._held = False
            self._lanes.leave()


class Pace:
    """Keeps requests and tokens per minute under a service's limits."""

    def __init__(self, requests: int | None, tokens: int | None) -> None:
        self._gap = 60 / requests if requests else 0.0
        self._tokens = tokens
        self._recent: deque[tuple[float, int]] = deque()
        self._not_before = 0.0
        self._in_order = asyncio.Lock()

    def hold_off(self, seconds: float) -> None:
        self._not_before = max(self._not_before, time.monotonic() + seconds)

    async def wait(self, tokens: int) -> None:
        async with self._in_order:
            if self._tokens:
                in_window = sum(count for _, count in self._recent)
                while self._recent and in_window + tokens > self._tokens:
                    sent_at, count = self._recent.popleft()
                    in_window -= count
                    self._not_before = max(self._not_before, sent_at + 60)
            while (pause := self._not_before - time.monotonic()) > 0:
                await asyncio.sleep(pause)
            self.hold_off(self._gap)
            if self._tokens:
                self._recent.append((time.monotonic(), tokens))
