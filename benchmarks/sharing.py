"""Uncached input tokens of the standard grid, with and without `share_haystack`.

pytest runs against a loopback server with a simulated prefix cache, which holds each prompt from
the moment that it has been answered. Run it as `python -m benchmarks.sharing`.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support.server import Answer, ModelServer, count_tokens, read_needle
from tests.support.tokenizers import install_o200k

GRID = {"id": "grid", "kind": "niah", "lengths": ["8k", "32k", "64k", "128k", "200k"]}
PREFILL_SECONDS = 0.2


def caching_model():
    answered = []

    def respond(request):
        prompt = request.prompt
        alike = [each for each in answered if each[:1000] == prompt[:1000]]
        starts = (os.path.commonprefix([prompt, each]) for each in alike)  # noqa: RUF071 (no paths)
        cached = max(starts, key=len, default="")
        time.sleep(PREFILL_SECONDS)
        answered.append(prompt)
        return Answer(read_needle(request), cached_tokens=count_tokens(cached))

    return respond


def uncached_tokens(folder, share):
    suite = {"items": [GRID | {"share_haystack": share}]}
    (folder / "grid.longctx.yaml").write_text(json.dumps(suite))
    with ModelServer(caching_model()) as server:
        flags = "--longctx-model=openai:bench", f"--longctx-base-url={server.url}"
        subprocess.run(
            [sys.executable, "-m", "pytest", *flags, "--longctx-json=report.json"],
            cwd=folder,
            env=os.environ | {"TIKTOKEN_CACHE_DIR": str(install_o200k(folder))},
            stdout=subprocess.DEVNULL,
        )
    usage = json.loads((folder / "report.json").read_text())["usage"]
    uncached = usage["input_tokens"] - usage["cached_tokens"]
    print(
        f"share_haystack: {share!s:5}  {usage['requests']} requests, {uncached:,} uncached tokens"
    )
    return uncached


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        separate, shared = (uncached_tokens(Path(name), share) for share in (False, True))
    print(f"{separate / shared:.2f} times fewer")
