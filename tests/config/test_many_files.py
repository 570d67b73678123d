"""`include` and `defaults`."""

import pytest

from harness.daemon import streameval
from streameval.config.load import load_files
from streameval.config.yaml_text import parse_yaml
from streameval.core.errors import ConfigError

INCLUDE = "include: [teams/*.yaml]\n"
FRAUD = "name: fraud\ntask: binary\npredictions: {topic: p}\n"


@pytest.fixture
def write(tmp_path):
    def files(main, **teams):
        (tmp_path / "teams").mkdir(exist_ok=True)
        for name, text in teams.items():
            (tmp_path / "teams" / f"{name}.yaml").write_text(text)
        (tmp_path / "main.yaml").write_text(main)
        return tmp_path / "main.yaml"

    return files


def test_an_included_file_is_one_monitor_a_list_or_a_mapping_and_counts_once(write):
    main = "include: [teams/*.yaml, teams/a.yaml, '*.yaml', none/*.yaml]\nmonitors: [{name: own, task: binary}]"
    path = write(main, a=FRAUD, b="- {name: b, task: rating}", c="monitors: [{name: c, task: ranking}]", d="# none yet")
    assert [monitor.name for monitor in load_files(path).valid().monitors] == ["own", "fraud", "b", "c"]


DEFAULTS = """
defaults:
  task: binary
  label_wait: 7d
  threshold: 0.3
  windows: [1h]
  labels: {fields: {label: truth}}
  alerts: {floors: {recall: 0.6}, ceilings: {mean_absolute_error: 2}, labels: {team: ml, tier: two}}
monitors:
  - name: own
    label_wait: null
    windows: [5m]
    predictions: {topic: p}
    labels: [{name: a, topic: a}, {name: b, topic: b, fields: {id: key}}]
    alerts: {floors: {precision: 0.7}, labels: {team: risk, tier: null}}
  - {name: unlabelled, predictions: {topic: p}}
  - {name: price, task: regression, predictions: {topic: p}, labels: {topic: l}}
"""


def test_defaults_merge_into_the_monitors_whose_task_has_them(write):
    own, unlabelled, price = load_files(write(DEFAULTS), for_kafka=True).valid().monitors
    assert (own.threshold, own.label_wait.text, [one.text for one in own.windows]) == (0.3, "24h", ["5m"])
    assert (own.alerts.floors, own.alerts.labels) == ({"recall": 0.6, "precision": 0.7}, {"team": "risk"})
    assert [one.fields for one in own.labels] == [{"label": "truth"}, {"label": "truth", "id": "key"}]
    assert not unlabelled.has_labels
    assert (price.label_wait.text, price.alerts.floors | price.alerts.ceilings) == ("7d", {"mean_absolute_error": 2})
    assert (price.labels.topic, price.labels.fields) == ("l", {"label": "truth"})


@pytest.mark.parametrize(
    ("main", "team", "message"),
    [
        (INCLUDE, FRAUD + "treshold: 1", r"a.yaml, line 4: treshold: unknown key; did you mean `threshold`"),
        (INCLUDE, FRAUD + "windows:\n - 5m\n - soon", r"a.yaml, line 6: windows\[1\]: 'soon' is not a duration"),
        (INCLUDE, "\n- name: a\n  task: binary\n- name: b\n  task: bnary", r"a.yaml, line 5: \[1\].task: `bnary`"),
        (INCLUDE, FRAUD + "labels: [\n", r"a.yaml, line 5, column 1"),
        (INCLUDE, "monitors: []\nlisten: x", r"a.yaml, line 2: listen: an included file holds only monitors"),
        (
            INCLUDE,
            FRAUD + "alerts:\n  labels: {severity: low}",
            r"a.yaml, line 4: alerts: .* use `severity` themselves",
        ),
        (INCLUDE, FRAUD + "alerts: {labels: {on-call: x}}", r"'on-call' is no Prometheus label name"),
        (INCLUDE + "monitors: [{name: Fraud, task: binary}]", FRAUD, r"a.yaml, line 1: .* is taken in .*main.yaml"),
        (INCLUDE + "defaults:\n  lateness: x", FRAUD, r"main.yaml, line 3: defaults.lateness: .*the monitor fraud"),
        (INCLUDE + "defaults:\n  lateness: 1m", FRAUD + "lateness: x", r"a.yaml, line 4: lateness: 'x'"),
        (INCLUDE + "defaults:\n  label_wiat: 1d", FRAUD, r"main.yaml, line 3: .*did you mean `label_wait`"),
        (INCLUDE + "defaults: {alerts: {floors: {recal: 1}}}", FRAUD, r"main.yaml, line 2: .*did you mean `recall`"),
        (INCLUDE + "defaults: {name: x}", FRAUD, r"line 2: defaults.name: each monitor needs its own"),
        (INCLUDE + "kafka:\n  start: never", FRAUD, r"main.yaml, line 3: kafka.start"),
        ("include: teams/b.yaml", FRAUD, r"cannot read .*teams/b.yaml"),
        ("include: team/*.yaml", FRAUD, r"`include` brings none"),
    ],
)
def test_an_error_names_its_file_and_line(write, main, team, message):
    with pytest.raises(ConfigError, match=message):
        load_files(write(main, a=team)).valid()


def test_one_teams_mistake_is_a_fault_of_its_own_and_keeps_its_labels(write):
    wrong = FRAUD.replace("fraud", "churn") + "treshold: 1\nalerts: {labels: {team: growth}}"
    loaded = load_files(path := write(INCLUDE, a=FRAUD, b=wrong, c="{"), for_kafka=True)
    assert [monitor.name for monitor in loaded.config.monitors] == ["fraud"]
    assert list(loaded.faults) == ["churn", str(path.parent / "teams" / "c.yaml")]
    assert [loaded.alert_labels(name) for name in loaded.faults] == [{"team": "growth"}, {}]


def test_check_prints_a_monitor_as_merged_in_a_form_that_loads(write):
    result = streameval("check", "--offline", "-c", write(DEFAULTS), "--monitor", "price")
    (merged,) = parse_yaml(result.stdout.partition("As merged:")[2], "the output")["monitors"]
    assert merged["labels"] == {"topic": "l", "fields": {"label": "truth"}}
    assert (result.returncode, merged["label_wait"], "threshold" in merged) == (0, "7d", False)
