"""A team's own questions on its own material."""

from pytest_longctx.tasks.custom.item import Custom

__all__ = ["Custom"]
