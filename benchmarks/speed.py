"""Whole processes against an instant loopback server, in alternation with `needlehaystack`.

Run it with `tox -e speed`, which gives each tool a Python 3.12 environment of its own.
"""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.support.tokenizers import vocabulary_file

BIN = Path(sys.executable).parent
LENGTHS = [8_000, 32_000, 64_000, 128_000, 200_000]
DEPTHS = [0, 25, 50, 75, 100]


class Handler(BaseHTTPRequestHandler):
    """Finds the needle without parsing the body, so that the server costs next to nothing."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.sizes.append(len(body))
        time.sleep(self.server.delay)
        answer = "Eat a sandwich and sit in Dolores Park on a sunny day."
        if asked := re.search(rb"for record ID (\S+)\?", body[-1000:]):
            stated = body.find(asked[1] + b" is ") + len(asked[1]) + 4
            answer = body[stated : body.find(b".", stated)].decode()
        usage = {"prompt_tokens": len(body) // 4, "completion_tokens": 9}
        message = {"role": "assistant", "content": answer}
        streamed = b'"stream":true' in body[:200] + body[-1000:]
        choice = {"index": 0, "delta" if streamed else "message": message, "finish_reason": "stop"}
        reply = json.dumps({"model": "bench", "choices": [choice], "usage": usage})
        data = (f"data: {reply}\n\ndata: [DONE]\n\n" if streamed else reply).encode()
        self.send_response(200)
        self.send_header("content-type", "text/event-stream" if streamed else "application/json")
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *args):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 64
    delay = 0

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.sizes = []
        threading.Thread(target=self.serve_forever, daemon=True).start()


@dataclass
class Cost:
    cpu: float
    wall: float
    megabytes: float

    def __str__(self):
        return f"{self.cpu:6.3f} s CPU {self.wall:6.3f} s wall {self.megabytes:4.0f} MB"


class Bench:
    def __init__(self, folder, rounds, niah):
        self.niah = niah
        self.folder, self.rounds, self.server = folder, rounds, Server()
        self.url = f"http://127.0.0.1:{self.server.server_port}/v1"
        vocabularies = folder / "vocabularies"
        vocabularies.mkdir()
        for name, data in map(vocabulary_file, ("o200k_base", "cl100k_base")):
            (vocabularies / name).write_bytes(data)
        self.env = os.environ | {
            "TIKTOKEN_CACHE_DIR": str(vocabularies),
            "LONGCTX_CACHE_DIR": str(folder / "cache"),
            "OPENAI_BASE_URL": self.url,
            "OPENAI_API_KEY": "none",
        }
        self.env.pop("PYTHONDONTWRITEBYTECODE", None)
        (folder / "pytest.ini").write_text("[pytest]\n")

    def write(self, name, content):
        (self.folder / name).write_text(json.dumps(content))  # JSON is YAML
        return name

    def time(self, command, requests):
        self.server.sizes.clear()
        with tempfile.TemporaryFile() as output:
            began = time.perf_counter()
            process = subprocess.Popen(
                command, cwd=self.folder, env=self.env, stdout=output, stderr=output
            )
            _, status, usage = os.wait4(process.pid, 0)
            wall, process.returncode = time.perf_counter() - began, status
            sent = sum(size > 10_000 for size in self.server.sizes)
            if status or sent != requests:
                output.seek(0)
                sys.exit(f"{command}: status {status}, {sent} requests\n{output.read().decode()}")
        return Cost(usage.ru_utime + usage.ru_stime, wall, usage.ru_maxrss / 1024)

    def ours(self, repeats=3, cold=False):
        if cold:
            shutil.rmtree(self.folder / "cache", ignore_errors=True)
        item = {"id": "grid", "kind": "niah", "lengths": LENGTHS, "repeats": repeats}
        suite = self.write("grid.longctx.yaml", {"items": [item]})
        flags = "--longctx-model=openai:bench", f"--longctx-base-url={self.url}"
        return self.time([BIN / "pytest", suite, *flags, "--longctx-budget=none"], 25 * repeats)

    def peer(self, repeats=3):
        (self.folder / "peer.jsonl").unlink(missing_ok=True)
        model = {
            "id": "bench",
            "runtime": {"sdk": "openai-python", "api": "chat_completions"},
            "client": {"api_key_env": "OPENAI_API_KEY"},
            "request": {"model": "bench"},
        }
        sweep = {"context_lengths": LENGTHS, "depth_percents": DEPTHS, "seeds": [*range(repeats)]}
        run = {
            "run_name": "bench",
            "model": f"./{self.write('model.yaml', model)}",
            "task": {"type": "single"},
            "haystack": {"type": "files", "path": "PaulGrahamEssays"},
            "sweep": sweep,
            "runner": {"concurrency": 8},
            "store": {"path": "peer.jsonl"},
        }
        return self.time([self.niah, "run", self.write("run.yaml", run)], 25 * repeats)

    def unrelated(self, *flags):
        (self.folder / "test_unrelated.py").write_text("def test_sum():\n    assert 1 + 1 == 2\n")
        return self.time([BIN / "pytest", "test_unrelated.py", *flags], 0)

    def collect(self):
        depths = [f"{n}%" for n in range(0, 100, 5)]
        item = {"kind": "niah", "lengths": LENGTHS, "depths": depths}
        items = [{"id": f"item{n}", **item} for n in range(100)]
        suite = self.write("wide.longctx.yaml", {"items": items})
        flags = "--collect-only", "-q", "--longctx-model=openai:bench"
        return self.time([BIN / "pytest", suite, *flags], 0)

    def compare(self, title, rounds=None, **contenders):
        """Medians over rounds in which each contender runs once, after one round of warm-up."""
        results = [
            [run() for run in contenders.values()] for _ in range(1 + (rounds or self.rounds))
        ]
        medians = [
            Cost(*map(statistics.median, zip(*(vars(c).values() for c in costs), strict=True)))
            for costs in zip(*results[1:], strict=True)
        ]
        print(title)
        for name, cost in zip(contenders, medians, strict=True):
            print(f"  {name:8}{cost}")
        if len(medians) == 2:
            one, other = medians
            print(f"  ratio   {one.cpu / other.cpu:6.2f}   CPU {one.wall / other.wall:6.2f}   wall")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("niah", type=Path, help="the peer's command")
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()
    rounds = args.rounds
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), rounds, args.niah.absolute())
        bench.compare("Standard grid, second run", ours=bench.ours, peer=bench.peer)
        bench.compare("Our caches empty", ours=lambda: bench.ours(cold=True), peer=bench.peer)
        bench.compare(
            "Ten times the repeats", 3, ours=lambda: bench.ours(30), peer=lambda: bench.peer(30)
        )
        bench.compare(
            "An unrelated test",
            3 * rounds,
            loaded=bench.unrelated,
            blocked=lambda: bench.unrelated("-p", "no:longctx"),
        )
        bench.compare("Collecting 10,000 cells", 3, ours=bench.collect)
        bench.server.delay = 1
        bench.compare("1 s per reply, 8 at once (ideal: 10 s)", 1, ours=bench.ours)


if __name__ == "__main__":
    main()
