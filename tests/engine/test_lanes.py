import asyncio
import time

from pytest_longctx.engine import lanes as module
from pytest_longctx.engine.lanes import Lane, Lanes, Pace


async def peak_of(lanes, tasks=40):
    peak = 0

    async def fly():
        nonlocal peak
        async with Lane(lanes, (0, 0)):
            peak = max(peak, lanes.busy)
            await asyncio.sleep(0.001)

    await asyncio.gather(*(fly() for _ in range(tasks)))
    return peak


def test_throttling_halves_the_lanes_once_per_wave_and_success_restores_them():
    async def peaks():
        lanes, sent_at = Lanes(8), time.monotonic()
        for _ in range(8):
            lanes.narrow(sent_at)
        narrowed = await peak_of(lanes)
        for _ in range(100):
            lanes.widen()
        return narrowed, await peak_of(lanes)

    assert asyncio.run(peaks()) == (4, 8)


def send_times(monkeypatch, pace, sizes):
    """When each request may go, on a clock that only sleeping advances."""

    class Clock:
        now = 0.0

        def monotonic(self):
            return self.now

        async def sleep(self, seconds):
            self.now += seconds

    async def send():
        return [await pace.wait(size) or clock.now for size in sizes]

    clock = Clock()
    monkeypatch.setattr(module, "time", clock)
    monkeypatch.setattr(asyncio, "sleep", clock.sleep)
    return asyncio.run(send())


def test_requests_per_minute_are_spread_evenly(monkeypatch):
    assert send_times(monkeypatch, Pace(30, None), [1] * 4) == [0, 2, 4, 6]


def test_no_minute_holds_more_tokens_than_allowed_unless_one_request_does(monkeypatch):
    sizes = [400, 400, 400, 400, 5000, 1]
    assert send_times(monkeypatch, Pace(None, 1000), sizes) == [0, 0, 60, 60, 120, 180]


def test_a_task_cancelled_just_as_its_turn_comes_gives_the_lane_back():
    async def busy_afterwards():
        lanes = Lanes(1)
        waiting = asyncio.create_task(lanes.enter((0, 0)))
        while not lanes.busy:
            await asyncio.sleep(0)
        assert waiting.cancel()
        await asyncio.wait([waiting])
        return lanes.busy

    assert asyncio.run(busy_afterwards()) == 0
