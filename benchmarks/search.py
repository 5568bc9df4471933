"""Simulate what --longctx-search spends and finds: python -m benchmarks.search

The search and the full grid read the same seeded answers, so any difference in the effective
length comes from the samples that the search skips. The models are dice, not language models.
"""

import argparse
import sys

from pytest_longctx.analysis.analyze import analyze
from pytest_longctx.core.digest import Dice
from pytest_longctx.core.units import format_amount, format_tokens
from tests.support import runs

LEAST_SAVING = 3


def limited(limit, within, beyond, seed):
    def answer(cell, slot):
        return float(Dice(seed, slot).chance(within if cell.length <= limit else beyond))

    return answer


def both(model, item):
    """The effective length and tokens of the full grid, then of the search."""
    for search in (False, True):
        analysis = analyze(runs.simulate(runs.suite(item), model=model, search=search))
        yield analysis.suites[0].items[0].effective.tokens, analysis.usage.sent_tokens


def sharp_limits():
    print(f"{'sharp limit':12}{'grid finds':>12}{'search finds':>14}{'grid':>8}{'search':>8}")
    spent, agreed = [0, 0], True
    for limit in runs.LENGTHS:
        (full, full_tokens), (found, tokens) = both(limited(limit, 1, 0, 0), runs.item())
        spent, agreed = [spent[0] + full_tokens, spent[1] + tokens], agreed and full == found
        lengths = f"{format_tokens(limit):12}{format_tokens(full):>12}{format_tokens(found):>14}"
        print(f"{lengths}{format_amount(full_tokens):>8}{format_amount(tokens):>8}")
    print(f"In all, {spent[0] / spent[1]:.2f} times fewer tokens.")
    return agreed and spent[0] / spent[1] >= LEAST_SAVING


def noisy_limits(trials):
    print(f"\nNoisy models, {trials:,} trials a row, with the limit at each length in turn")
    header = ("agree", "grid true", "search true", "saving")
    print(f"{'right within / beyond the limit':36}{''.join(f'{name:>13}' for name in header)}")
    forgiving = runs.item(max_repeats=20)
    for within, beyond, item in (
        (0.995, 0.1, runs.item()),
        (0.98, 0.1, runs.item()),
        (0.98, 0.6, runs.item()),
        (0.98, 0.6, forgiving),
    ):
        agree = grid_true = search_true = grid_spent = search_spent = 0
        for n in range(trials):
            limit = runs.LENGTHS[n % len(runs.LENGTHS)]
            (full, full_tokens), (found, tokens) = both(limited(limit, within, beyond, n), item)
            agree += full == found
            grid_true, search_true = grid_true + (full == limit), search_true + (found == limit)
            grid_spent, search_spent = grid_spent + full_tokens, search_spent + tokens
        name = f"{within:.1%} / {beyond:.0%}{', max_repeats: 20' if item.max_repeats else ''}"
        shares = "".join(f"{count / trials:13.0%}" for count in (agree, grid_true, search_true))
        print(f"{name:36}{shares}{grid_spent / search_spent:12.1f}x", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=500)
    trials = parser.parse_args().trials
    print("Simulation on the standard grid")
    holds = sharp_limits()
    noisy_limits(trials)
    return 0 if holds else 1


if __name__ == "__main__":
    sys.exit(main())
