"""Following a chain of calls across the files of a code base."""

from pytest_longctx.tasks.call_chain.item import CallChain

__all__ = ["CallChain"]
