"""The interface of a scorer."""

from abc import abstractmethod

from pytest_longctx.core.chat import Reply
from pytest_longctx.core.score import Reference, Score
from pytest_longctx.core.spec import Spec


class Scorer(Spec):
    """A way to grade replies. Its fields are its options in YAML."""

    @abstractmethod
    def score(self, reply: Reply, reference: Reference) -> Score:
        """Grade a reply that has an answer, with any reasoning already removed."""
