"""The part that each process plays. One engine serves a run, however many workers it has."""

import pickle
from collections.abc import Generator
from functools import partial
from typing import Any

import pytest

from pytest_longctx.plugin.host import Host
from pytest_longctx.plugin.link import LINK, Link, answer_call, link_over
from pytest_longctx.plugin.options import option
from pytest_longctx.plugin.selection import Selection, Selector

_CHANNEL = "longctx_channel"


def take_role(config: pytest.Config) -> None:
    register = config.pluginmanager.register
    selector = Selector(config)
    register(selector, "longctx-selector")
    if worker_input := getattr(config, "workerinput", None):
        register(Worker(config, selector, worker_input[_CHANNEL]), "longctx-worker")
        return
    if option(config, "plan"):
        config.option.dist = "no"
    host = Host(config)
    register(host, "longctx-host")
    register(Alone(config, selector, host), "longctx-alone")
    if config.pluginmanager.hasplugin("xdist"):
        register(Controller(host), "longctx-controller")


class Alone:
    """Without workers, the process that collects also hosts."""

    def __init__(self, config: pytest.Config, selector: Selector, host: Host) -> None:
        self._selector = selector
        self._host = host
        config.stash[LINK] = Link(host.submit)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        chosen = session.config.option
        only_looks = chosen.collectonly or getattr(chosen, "setuponly", False)
        cannot_run = session.testsfailed and not chosen.continue_on_collection_errors
        if session.items and not (only_looks or cannot_run):
            self._host.open(self._selector.selection(session.items), session.items)
            if option(session.config, "plan"):
                session.items = []
        return (yield)


class Controller:
    """Under xdist the controller hosts, and learns from the first worker what was selected."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._channels: list[Any] = []
        self._selection: Selection | None = None
        self._opened = False

    def pytest_configure_node(self, node: Any) -> None:
        channel = node.workerinput[_CHANNEL] = node.gateway.newchannel()
        channel.setcallback(partial(self._receive, channel))
        self._channels.append(channel)

    def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
        if ids and self._selection and not self._opened:
            self._opened = True
            self._host.open(self._selection, ())

    def _receive(self, channel: Any, message: tuple[str, Any]) -> None:
        kind, content = message
        if kind == "selection":
            self._selection = pickle.loads(content)
        else:
            answer_call(channel, content[0], content[1], self._host.submit)


class Worker:
    def __init__(self, config: pytest.Config, selector: Selector, channel: Any) -> None:
        self._selector = selector
        self._channel = channel
        config.stash[LINK] = link_over(channel)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        """Ahead of xdist's own message, so that the controller has this by then."""
        self._channel.send(("selection", pickle.dumps(self._selector.selection(session.items))))
