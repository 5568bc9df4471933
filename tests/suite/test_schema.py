from pathlib import Path

import pytest
import yaml
from jsonschema import Draft7Validator

from pytest_longctx.core.registry import Registry
from pytest_longctx.core.spec import Origin
from pytest_longctx.suite.schema import suite_schema

ROOT = Path(__file__).parents[2]
SUITES = [*ROOT.glob("example_suites/**/*.longctx.yaml"), *ROOT.glob("pytest_longctx/ready/*.yaml")]


class EditorLoader(yaml.SafeLoader):
    """Editors type numbers and booleans, but leave dates as text."""


EditorLoader.add_constructor("tag:yaml.org,2002:timestamp", EditorLoader.construct_yaml_str)


@pytest.fixture(scope="module")
def schema():
    return suite_schema(Origin(ROOT, ROOT, Registry.builtin()))


def complaints(schema, text):
    errors = Draft7Validator(schema).iter_errors(yaml.load(text, EditorLoader))
    return [f"{error.json_path}: {error.message}" for error in errors]


def test_it_is_a_schema_with_help_for_every_key(schema):
    Draft7Validator.check_schema(schema)
    keys = {name: form for name, form in schema["definitions"].items() if "." in name}
    without_help = [name for name, form in keys.items() if not form.get("description")]
    assert "lengths.0" in keys
    assert without_help == []


@pytest.mark.parametrize("path", sorted(SUITES), ids=lambda path: path.name)
def test_it_accepts_the_shipped_suites(schema, path):
    assert complaints(schema, path.read_text(encoding="utf-8")) == []


def test_it_accepts_the_short_forms(schema):
    text = """
limits: {cost_usd: [5, 1.5x], truncation_rate: 2%, first_token_seconds: 3}
baseline: {false_alarm_rate: 1%, tolerance: 0.05}
items:
  - {id: 7, kind: niah, lengths: 8k, depths: [0, 25, 50%], distractors: decoy, system: null}
  - {id: b, kind: custom, plant: {text: 45, depth: 9%}, aliases: 45, system: {file: a}}
"""
    assert complaints(schema, text) == []


@pytest.mark.parametrize(
    "text",
    [
        "item: []",
        "items: [{id: a, kind: naih}]",
        "items: [{id: a, kind: niah, treshold: {}}]",
        "items: [{id: a, kind: niah, cases: a.csv}]",
        "items: [{id: a, lenghts: [8k]}]",
        "items: [{id: a, kind: niah, thresholds: {acuracy: 1}}]",
        "items: [{id: a, kind: niah, distractors: [decoys]}]",
        "items: [{id: a, kind: custom, plant: [{text: a, dept: 1}]}]",
        "{defaults: {repeat: 3}, items: []}",
        "{limits: {cost: 3}, items: []}",
    ],
)
def test_it_rejects_a_typo(schema, text):
    assert complaints(schema, text)
