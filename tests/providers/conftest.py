import asyncio
import sys

import pytest

from pytest_longctx.core.chat import Request
from pytest_longctx.core.registry import Registry
from pytest_longctx.providers.base import Call
from pytest_longctx.providers.connect import connect
from tests.support.server import ModelServer


class Model:
    """A provider that a test can call without being async."""

    def __init__(self, provider, runner):
        self.provider = provider
        self.signs_of_life = 0
        self.run = runner.run

    def __call__(self, prompt="Hello", *, ask=None, seed="", **fields):
        return self.run(self.complete(prompt, ask=ask, seed=seed, **fields))

    def complete(self, prompt="Hello", *, ask=None, seed="", **fields):
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        request = Request(messages, **{"tokens": 10, **fields})
        return self.provider.complete(request, Call(self._alive, ask, seed))

    def _alive(self):
        self.signs_of_life += 1


@pytest.fixture
def server():
    with ModelServer() as server:
        yield server


@pytest.fixture
def offline(tmp_path, monkeypatch):
    """Makes a model at whatever address its name or profile gives. Only for those that are not
    called, or that need no network."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name in ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.lower(), raising=False)
    providers = []

    def make(name, profile=None, *, base_url=None, registry=None):
        if profile is not None:
            table = f'[tool.longctx.models.mine]\nmodel = "{name}"\n{profile}'
            (tmp_path / "pyproject.toml").write_text(table, "utf-8")
            name = "mine"
        registry = registry or Registry.builtin()
        providers.append(connect(name, root=tmp_path, registry=registry, base_url=base_url))
        return Model(providers[-1], runner)

    with asyncio.Runner() as runner:
        yield make
        for provider in providers:
            runner.run(provider.aclose())


@pytest.fixture
def served(offline, server):
    """Makes a model on the test's own server."""

    def make(name="openai:small", profile=None):
        url = server.url if name.startswith("openai") else server.origin
        if profile is None:
            return offline(name, base_url=url)
        return offline(name, f'base_url = "{url}"\n{profile}')

    return make
