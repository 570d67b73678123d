"""The manual's examples work, and it names everything."""

import doctest
import json
import re
from contextlib import closing

import pytest
from google.protobuf import json_format
from msgspec import structs

from harness.programs import ROOT
from streameval.config.load import load_files, parse_config
from streameval.config.monitor import parse_monitor
from streameval.config.yaml_text import parse_yaml
from streameval.core import config as schema
from streameval.decode.binary_formats import binary_reader
from streameval.tasks import TASKS
from tests.support.engine import T0, Driven
from tests.support.metric_reference import metric_reference
from tests.support.protos import compiled
from tests.support.registry import TOKEN, Registry, record_schema, serialized

DOCS = ROOT / "docs"
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(DOCS.glob("*.md"))]
RECIPES = {section.partition("\n")[0]: section for section in (DOCS / "recipes.md").read_text().split("\n## ")[1:]}

RECIPES_GIVE = {
    "binary": ("brier_score", {}, 0.01),
    "regression": ("pinball_loss", {"quantile": 0.9, "model": "7"}, 0.8),
    "ranking": ("mean_reciprocal_rank", {"k": 3}, 0.5),
    "rating": ("mean_rating", {}, 4),
    "multiclass": ("accuracy", {}, 1),
    "detection": ("mean_iou", {}, 0.9),
}
PROTOS = {
    "shop": "package shop; message Scored { string id = 1; double score = 2; }",
    "inference": """package inference;
        message Contents { repeated float fp32_contents = 6; }
        message Tensor { string name = 1; Contents contents = 5; }
        message ModelInferResponse { string model_name = 1; repeated Tensor outputs = 5; }""",
}


def blocks(text):
    return re.findall(r"```\w+\n(.*?)```", text, re.DOTALL)


def as_in_kafka(line, source, registry, message_class):
    words, value = dict(re.findall(r"(\w+)=(\S+)", line[: line.index("{")])), json.loads(line[line.index("{") :])
    if source.get("format") == "avro":
        types = {name: {str: "string", float: "double", bool: "boolean"}[type(item)] for name, item in value.items()}
        return serialized(registry, record_schema(**types), value)
    if source.get("format") == "protobuf":
        value = json_format.ParseDict(value, message_class(source["message"])()).SerializeToString()
    return words.get("key", "").encode(), value, [(name, text.encode()) for name, text in words.items()]


@pytest.mark.parametrize("title", RECIPES)
def test_a_recipe_forms_its_pair(title, tmp_path, monkeypatch):
    keys, lines = parse_yaml(blocks(RECIPES[title])[0], title), blocks(RECIPES[title])[1].splitlines()
    message_class = compiled(tmp_path, **PROTOS)
    monkeypatch.chdir(tmp_path)
    with closing(Registry()) as registry:
        (source,) = parse_monitor(keys | {"name": "m"}).sources("predictions")
        reader = binary_reader(schema.RegistryConfig(url=registry.url, token=schema.Secret(TOKEN)), source.keys)
        driven = Driven(reader=reader, **keys)
        for stream, line in zip(schema.STREAMS, lines, strict=True):
            source = keys[stream][0] if isinstance(keys[stream], list) else keys[stream]
            driven.send(
                driven.engine.config.sources(stream)[0].key, [as_in_kafka(line, source, registry, message_class)]
            )
    page = driven.advance(T0 + 61 * 86400).page
    name, labels, value = RECIPES_GIVE[keys["task"]]
    assert (page("rejections_total"), page("window_pairs"), page(name, **labels)) == (0, 1, pytest.approx(value))


@pytest.mark.parametrize("page", [ROOT / "README.md", DOCS / "config.md"], ids=lambda page: page.name)
def test_the_example_config_loads(page, monkeypatch):
    monkeypatch.setenv("KAFKA_PASSWORD", "password")
    config = parse_config(
        parse_yaml(next(block for block in blocks(page.read_text()) if "monitors:" in block), page.name), for_kafka=True
    )
    assert config.monitors[0].name == "fraud"


@pytest.mark.parametrize(("page", "least"), [("python.md", 11), ("recipes.md", 4)])
def test_the_python_examples_give_what_they_show(page, least):
    failed, attempted = doctest.testfile(str(DOCS / page), module_relative=False)
    assert (failed, attempted >= least) == (0, True)


def test_the_metric_names_are_current():
    assert (DOCS / "metric-names.md").read_text() == metric_reference(), "run `make docs`"


def test_every_config_key_is_documented():
    text = "".join((DOCS / name).read_text() for name in ("config.md", "findings.md", "kafka.md"))
    sections = [*schema.Section.__subclasses__(), *(task.config_type for task in TASKS.values())]
    assert {field.name for one in sections for field in structs.fields(one) if f"`{field.name}`" not in text} == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_its_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings], (path, anchor)


def test_the_example_for_teams_loads(tmp_path):
    (tmp_path / "teams").mkdir()
    for block in blocks((DOCS / "teams.md").read_text())[:2]:
        (tmp_path / block.split()[1]).write_text(block)
    (fraud,) = load_files(tmp_path / "streameval.yaml", for_kafka=True).valid().monitors
    assert (fraud.label_wait.text, fraud.alerts.labels) == ("7d", {"team": "risk"})
