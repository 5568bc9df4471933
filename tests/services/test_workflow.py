"""The documented GitHub workflow."""

import shutil
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.services

WORKFLOW = Path(__file__).parents[2] / "docs" / "github-workflow.yml"


def actionlint(text):
    program = shutil.which("actionlint")
    assert program, "actionlint is not on PATH; install it, for example from conda-forge"
    return subprocess.run([program, "-"], input=text, capture_output=True, text=True)


def test_actionlint_accepts_the_workflow():
    result = actionlint(WORKFLOW.read_text())
    assert (result.returncode, result.stdout) == (0, "")


def test_actionlint_would_notice_a_mistake():
    result = actionlint(WORKFLOW.read_text().replace("matrix.cells", "matrix.cell"))
    assert 'property "cell" is not defined' in result.stdout
