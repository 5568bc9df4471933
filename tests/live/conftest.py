"""Real servers on loopback, each with a small real model."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import httpx
import pytest
from platformdirs import user_cache_path

CACHE = user_cache_path("pytest-longctx-live", appauthor=False)
MODEL = "SmolLM2-135M-Instruct"
PACKAGES = {"llama-server": "llama.cpp=*=cpu*", "ollama": "ollama=*=cpu*"}
PORTS = range(18090, 18100)


@dataclass(frozen=True)
class Service:
    origin: str
    model: str = MODEL
    repository: str = f"HuggingFaceTB/{MODEL}"


@pytest.fixture(scope="session")
def weights():
    path = CACHE / f"{MODEL}.gguf"
    if not path.exists():
        from tests.live.weights import write_gguf

        CACHE.mkdir(parents=True, exist_ok=True)
        write_gguf(Service.repository, path)
    return path


@pytest.fixture(scope="session")
def llama(weights, tmp_path_factory):
    """llama.cpp with a window of 2,048 tokens."""
    port = free_port()
    command = [program("llama-server"), "--model", weights, "--alias", MODEL, "--offline"]
    command += ["--host", "127.0.0.1", "--port", port, "--ctx-size", 2048]
    command += ["--parallel", 1, "--threads", 1]
    with serving(command, port, "/health", tmp_path_factory.mktemp("llama")) as service:
        yield service


@pytest.fixture(scope="session")
def ollama(weights, tmp_path_factory):
    """Ollama with a default window of 512 tokens."""
    port, home, ollama = free_port(), tmp_path_factory.mktemp("ollama"), program("ollama")
    env = os.environ | {
        "HOME": str(home),
        "OLLAMA_MODELS": str(home / "models"),
        "OLLAMA_HOST": f"127.0.0.1:{port}",
        "OLLAMA_CONTEXT_LENGTH": "512",
        "OLLAMA_NO_CLOUD": "1",
    }
    (home / "Modelfile").write_text(f'FROM "{weights}"\nPARAMETER num_thread 1\n')
    with serving([ollama, "serve"], port, "/api/version", home, env) as service:
        subprocess.run([ollama, "create", MODEL], cwd=home, env=env, check=True)
        yield service


def program(name):
    """The program on PATH, or else from conda-forge, installed once."""
    prefix = CACHE / name
    if found := shutil.which(name) or shutil.which(name, path=prefix / "bin"):
        return found
    if not shutil.which("micromamba"):
        pytest.fail(f"install {name}, or micromamba to fetch it from conda-forge", pytrace=False)
    create = ["micromamba", "create", "--yes", "--quiet", "--prefix", prefix]
    subprocess.run(
        [*create, "--override-channels", "-c", "conda-forge", PACKAGES[name]], check=True
    )
    return prefix / "bin" / name


def free_port():
    for port in PORTS:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    pytest.fail(f"ports {PORTS[0]} to {PORTS[-1]} are all in use", pytrace=False)


@contextmanager
def serving(command, port, health, folder, env=None):
    service, log = Service(f"http://127.0.0.1:{port}"), folder / "server.log"
    with log.open("wb") as output:
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output, env=env)
    try:
        deadline = time.monotonic() + 120
        while not is_up(service.origin + health):
            if process.poll() is not None or time.monotonic() > deadline:
                pytest.fail(
                    f"{command[0]} did not start:\n{log.read_text()[-2000:]}", pytrace=False
                )
            time.sleep(0.2)
        yield service
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(30)
        process.kill()


def is_up(url):
    try:
        return httpx.get(url, trust_env=False).is_success
    except httpx.TransportError:
        return False
