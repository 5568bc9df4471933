"""Keeping to standing rules after a long conversation."""

from pytest_longctx.tasks.multi_turn.item import MultiTurn

__all__ = ["MultiTurn"]
