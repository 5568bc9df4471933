"""One self-contained page: the verdict first, and every reply a click away."""

import base64
import hashlib
from importlib.resources import files

from pytest_longctx.analysis.result import Analysis
from pytest_longctx.core import units
from pytest_longctx.report import facts, heatmap, tables, wording
from pytest_longctx.report.entries import comparisons
from pytest_longctx.report.html.page import Page
from pytest_longctx.report.text import printable


def render(*analyses: Analysis) -> str:
    """One run beside its baseline, or several runs side by side."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.globals.update(wording=wording, tables=tables, facts=facts, units=units)
    environment.globals.update(level=heatmap.level, change_level=heatmap.change_level)
    environment.globals.update(comparisons=comparisons)
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    style, script = (
        (files(__name__) / "templates" / name).read_text("utf-8")
        for name in ("page.css", "page.js")
    )
    return environment.get_template("page.html").render(
        page=Page(analyses),
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
