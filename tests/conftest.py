import pytest


@pytest.fixture(autouse=True, scope="session")
def _private_environment(tmp_path_factory):
    """Keep the developer's keys, addresses and caches out of every test."""
    with pytest.MonkeyPatch.context() as patch:
        for vendor in ("OPENAI", "ANTHROPIC", "GEMINI", "GOOGLE", "OLLAMA", "LONGCTX"):
            for name in ("API_KEY", "AUTH_TOKEN", "BASE_URL", "GEMINI_BASE_URL", "HOST"):
                patch.delenv(f"{vendor}_{name}", raising=False)
        patch.setenv("LONGCTX_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield
