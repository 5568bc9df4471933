import pytest
import yaml  # noqa: F401 (its C part cannot be imported twice, as in-process pytester runs would)

from tests.support.project import Project
from tests.support.server import ModelServer


@pytest.fixture(autouse=True, scope="session")
def _private_environment(tmp_path_factory):
    """Keep the developer's keys, addresses and caches out of every test."""
    with pytest.MonkeyPatch.context() as patch:
        for vendor in ("OPENAI", "ANTHROPIC", "GEMINI", "GOOGLE", "OLLAMA", "LONGCTX"):
            for name in ("API_KEY", "AUTH_TOKEN", "BASE_URL", "GEMINI_BASE_URL", "HOST"):
                patch.delenv(f"{vendor}_{name}", raising=False)
        patch.setenv("LONGCTX_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def project(pytester):
    with ModelServer() as server:
        yield Project(pytester, server)


@pytest.fixture(params=[(), ("-n", "2")], ids=["alone", "two-workers"])
def workers(request):
    return request.param
