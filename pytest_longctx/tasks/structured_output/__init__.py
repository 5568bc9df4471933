"""Records scattered through a long text, extracted as JSON or as a table."""

from pytest_longctx.tasks.structured_output.item import StructuredOutput

__all__ = ["StructuredOutput"]
