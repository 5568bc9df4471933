"""Where results that can be computed again are kept between runs."""

import os
from pathlib import Path


def cache_dir() -> Path:
    """The user's cache folder, which may not exist yet."""
    if folder := os.environ.get("LONGCTX_CACHE_DIR"):
        return Path(folder).expanduser()
    from platformdirs import user_cache_path

    return user_cache_path("pytest-longctx", appauthor=False)
