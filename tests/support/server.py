"""A real loopback server that stands in for a model service.

    with ModelServer() as server:
        server.respond = lambda request: Answer("4821", input_tokens=request.tokens // 2)

`respond` returns text, an `Answer`, a `Response` or `RESET`. The default, `read_needle`, answers
the built-in needle question by reading the prompt.
"""

import json
import re
import socket
import struct
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TEMPLATE_TOKENS = 7
RESET = b"reset the connection without a response"

_CJK = "\u3000-\u9fff\uff00-\uffef"
_TOKEN = re.compile(rf"[{_CJK}]|\d{{1,3}}|[^\W\d{_CJK}]+|[^\w\s]")


def count_tokens(text):
    """One for each word, sign, Chinese character or three digits."""
    return _TOKEN.subn("", text)[1]


@dataclass
class Received:
    path: str
    headers: dict
    """With lower-case names."""
    body: dict
    port: int
    """The client's, which tells connections apart."""

    @cached_property
    def prompt(self):
        """The text of all messages."""
        contents = (message.get("content") or "" for message in self.body.get("messages", ()))
        return "\n".join(
            each if isinstance(each, str) else "".join(part.get("text", "") for part in each)
            for each in contents
        )

    @cached_property
    def tokens(self):
        """What an honest server counts."""
        calls = [message.get("tool_calls") for message in self.body.get("messages", ())]
        extras = [call["function"] for some in calls for call in some or ()]
        extras += self.body.get("tools", ())
        words = re.findall(r"\w+", json.dumps(extras, ensure_ascii=False))
        return TEMPLATE_TOKENS + count_tokens(self.prompt) + len(words)


@dataclass
class Response:
    """Any response at all."""

    status: int = 200
    body: object = ""
    """Text, bytes or JSON."""
    headers: dict = field(default_factory=dict)
    delay: float = 0
    """Seconds before the headers."""
    chunks: Sequence[bytes] | None = None
    """In place of the body: a stream, written piece by piece."""
    then: str | None = None
    """After the chunks: `stall` holds the stream open, `reset` breaks the connection."""


@dataclass
class Answer:
    """A streamed Chat Completions reply."""

    text: str = ""
    tool_calls: Sequence[tuple[str, str]] = ()
    """Names and JSON arguments."""
    reasoning: str = ""
    finish: str = "stop"
    usage: bool = True
    input_tokens: int | None = None
    """Honest when left out, like `output_tokens`."""
    output_tokens: int | None = None
    cached_tokens: int | None = None
    model: str | None = None
    delay: float = 0
    """Seconds before the headers."""
    fault: str | None = None
    """After some text: `cut` closes the stream cleanly, `stall` holds it, `reset` breaks it."""

    def response(self, request):
        deltas = [{"role": "assistant"}]
        if self.reasoning:
            deltas.append({"reasoning_content": self.reasoning})
        half = (len(self.text) + 1) // 2
        deltas += [{"content": part} for part in (self.text[:half], self.text[half:]) if part]
        for index, (name, arguments) in enumerate(self.tool_calls):
            call = {"index": index, "id": f"call_{index}", "type": "function"}
            function = {"name": name, "arguments": arguments}
            deltas.append({"tool_calls": [{**call, "function": function}]})
        events = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
        events.append({"choices": [{"index": 0, "delta": {}, "finish_reason": self.finish}]})
        if self.usage:
            events.append({"choices": [], "usage": self._usage(request)})
        model = self.model or request.body.get("model")
        events = [{"object": "chat.completion.chunk", "model": model, **each} for each in events]
        if self.fault:
            return stream(events[: min(2, len(deltas))], delay=self.delay, then=self.fault)
        return stream([*events, "[DONE]"], delay=self.delay)

    def _usage(self, request):
        given = request.tokens if self.input_tokens is None else self.input_tokens
        written = self.output_tokens
        if written is None:
            written = count_tokens(f"{self.reasoning} {self.text}") + 5 * len(self.tool_calls)
        usage = {"prompt_tokens": given, "completion_tokens": written}
        if self.cached_tokens is not None:
            usage["prompt_tokens_details"] = {"cached_tokens": self.cached_tokens}
        return usage


def stream(events, **options):
    """A response of server-sent events, each JSON or literal text."""
    texts = (
        each if isinstance(each, str) else json.dumps(each, ensure_ascii=False) for each in events
    )
    chunks = [f"data: {text}\n\n".encode() for text in texts]
    return Response(headers={"content-type": "text/event-stream"}, chunks=chunks, **options)


def error(status, message="failed", headers=None, **fields):
    """An error in OpenAI's shape, with fields such as `code`."""
    return Response(status, {"error": {"message": message, **fields}}, headers or {})


def overflow(request, window):
    """The refusal of a prompt that is too long."""
    message = (
        f"This model's maximum context length is {window} tokens. "
        f"However, your messages resulted in {request.tokens} tokens."
    )
    return error(400, message, code="context_length_exceeded")


def read_needle(request):
    """The value that the prompt states for the key in its last question."""
    prompt = request.prompt
    for key in reversed(re.findall(r"[A-Za-z0-9-]*\d[A-Za-z0-9-]*", prompt[-400:])):
        stated = rf"{re.escape(key)}(?: is | ?的[^\s。]{{1,8}}?[是为] ?)([A-Za-z0-9-]+)"
        if found := re.search(stated, prompt):
            return found[1]
    return "The material does not say."


class ModelServer:
    def __init__(self, respond=read_needle, *, tls=None):
        self.respond = respond
        self.requests = []
        self.peak = 0
        """The most requests that were in flight at once."""
        self.in_flight = 0
        self.lock = threading.Lock()
        self.closing = threading.Event()
        self.crashes = []
        self.sockets = set()
        self._http = _Server(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        if tls:
            self._http.socket = tls.wrap_socket(self._http.socket, server_side=True)
        self.origin = f"http{'s' if tls else ''}://127.0.0.1:{self._http.server_port}"
        self.url = f"{self.origin}/v1"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.closing.set()
        self._http.shutdown()
        self._http.server_close()
        for connection in list(self.sockets):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        if self.crashes:
            raise self.crashes[0]


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.owner.sockets.add(self.connection)
        with suppress(OSError):  # a client may hang up at any moment
            super().handle()
        self.server.owner.sockets.discard(self.connection)

    def do_POST(self):
        owner = self.server.owner
        size = int(self.headers["content-length"])
        if len(content := self.rfile.read(size)) < size:
            raise ConnectionResetError
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Received(self.path, headers, json.loads(content), self.client_address[1])
        with owner.lock:
            owner.requests.append(request)
            owner.in_flight += 1
            owner.peak = max(owner.peak, owner.in_flight)
        try:
            response = self._prepare(request)
            if response is not RESET and response.delay:
                owner.closing.wait(response.delay)
        finally:
            # Before the last byte, or the client's next request could be counted beside this one.
            with owner.lock:
                owner.in_flight -= 1
        self._send(response)

    def _prepare(self, request):
        try:
            response = self.server.owner.respond(request)
            response = Answer(response) if isinstance(response, str) else response
            return response.response(request) if isinstance(response, Answer) else response
        except Exception as crash:
            self.server.owner.crashes.append(crash)
            return error(400, f"the test's own respond() raised {crash!r}")

    def _send(self, response):
        if response is RESET:
            self._reset()
        self.send_response(response.status)
        for name, value in {"content-type": "application/json", **response.headers}.items():
            self.send_header(name, str(value))
        if response.chunks is None:
            body = response.body
            body = body if isinstance(body, str | bytes) else json.dumps(body)
            body = body.encode() if isinstance(body, str) else body
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)
            return
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        for chunk in filter(None, response.chunks):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        if response.then == "stall":
            self.connection.recv(1)  # returns when the client gives up or the server closes
        if response.then in ("stall", "reset"):
            self._reset()
        self.wfile.write(b"0\r\n\r\n")

    def _reset(self):
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.connection.close()
        raise ConnectionResetError

    def log_message(self, *args):
        pass
