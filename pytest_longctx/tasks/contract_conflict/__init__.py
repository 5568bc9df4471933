"""Finding the two clauses of a long document that contradict each other."""

from pytest_longctx.tasks.contract_conflict.item import ContractConflict

__all__ = ["ContractConflict"]
