import itertools
import json
import math
import re
from contextlib import ExitStack, closing

import pytest

from dashboards.files import FOLDER, rendered
from deploy.compose.history_is_sent import history_is_sent
from harness.daemon import Served
from harness.grading import SOURCES
from harness.kafka import HOW_TO_GET_JAVA, Broker, has_java
from harness.programs import ROOT, unavailable
from tests.export.sites import Site, play_incident
from tests.support.demo import assert_filled
from tests.support.engine import Driven
from tests.support.prometheus import Prometheus

BOARDS = [json.loads(path.read_text()) for path in sorted(FOLDER.glob("*.json"))]
CORE_PANELS = {"row", "stat", "timeseries", "table", "bargauge", "trend"}
DATASOURCE = {"type": "prometheus", "uid": "${datasource}"}
FINDING_PANELS = ("Open findings", "Findings over time", "Figures of the findings")
PROXY_PANELS = ("Corrected by the checks", "Agreement with the checks")
NOT_IN_THE_DEMO = (*PROXY_PANELS, "Quantile coverage", "Pinball loss")
BY_NAME = {board["uid"].removeprefix("streameval-"): board for board in BOARDS}
each_board = pytest.mark.parametrize("board", BOARDS, ids=lambda board: board["uid"])


def panels_of(board):
    return [panel for panel in board["panels"] if panel["type"] != "row"]


def test_the_committed_json_is_current():
    assert {path: path.read_text() for path in FOLDER.iterdir()} == rendered(), "run `python -m dashboards`"
    assert len({board["uid"] for board in BOARDS}) == 8


@each_board
def test_it_can_be_both_imported_and_provisioned(board):
    assert board["id"] is None
    assert re.fullmatch(r"[a-z-]{1,40}", board["uid"])
    assert "__inputs" not in board
    first, *others = board["templating"]["list"]
    assert (first["name"], first["type"], first["query"]) == ("datasource", "datasource", "prometheus")
    users = [*(one for one in others if one["type"] == "query"), *panels_of(board), *board["annotations"]["list"]]
    users += [target for panel in panels_of(board) for target in panel["targets"]]
    assert all(user["datasource"] == DATASOURCE for user in users)


@each_board
def test_panels_are_core_described_and_do_not_overlap(board):
    assert {panel["type"] for panel in board["panels"]} <= CORE_PANELS
    assert len({panel["id"] for panel in board["panels"]}) == len(board["panels"])
    for panel in panels_of(board):
        assert panel["description"].endswith(".")
        assert panel["fieldConfig"]["defaults"]["unit"]
    places = [panel["gridPos"] for panel in board["panels"]]
    cells = [(at["x"] + x, at["y"] + y) for at in places for x in range(at["w"]) for y in range(at["h"])]
    assert len(set(cells)) == len(cells)
    assert max(x for x, _ in cells) < 24


@each_board
def test_queries_use_variables_and_rates_as_grafana_needs(board):
    variables = {one["name"]: one for one in board["templating"]["list"]}
    queries = [target["expr"] for panel in panels_of(board) for target in panel["targets"]]
    queries += [mark["expr"] for mark in board["annotations"]["list"]]
    for query in queries + [one["query"] for one in variables.values()]:
        assert set(re.findall(r"\[(.*?)\]", query)) <= {"$__rate_interval"}
        for operator, name in re.findall(r'(=~?)"\|?\$(\w+)"', query):
            # Grafana escapes a value for a regex only where several may be chosen.
            if variables[name]["type"] == "query":
                assert (operator == "=~") == variables[name]["multi"], query
        assert set(re.findall(r"\$(\w+)", query)) <= {*variables, "__rate_interval"}


@pytest.mark.parametrize(("name", "task"), [("rating", "rating"), ("classifier", "binary")])
def test_the_panels_of_a_proxy_ask_for_what_such_a_monitor_exports(name, task):
    driven = Driven(task, labels=SOURCES).pairs([{"score": 0.9}] * 3, [{"label": 1}] * 3)
    panels = [panel for panel in panels_of(BY_NAME[name]) if panel["title"] in PROXY_PANELS]
    asked = set(re.findall(r"streameval_\w+", json.dumps(panels)))
    assert (len(asked), asked - {one.name for one in driven.page.samples}) == (4, set())


def test_the_panels_of_quantiles_ask_for_what_such_a_monitor_exports():
    page = Driven("regression", quantiles={0.9: "p90"}).pairs([{"value": 1, "p90": 2}], [{"label": 1}]).page
    targets = [panel["targets"][0] for panel in panels_of(BY_NAME["regression"]) if panel["title"] in NOT_IN_THE_DEMO]
    asked = [(re.search(r"streameval_(\w+)", one["expr"])[1], one["legendFormat"].strip("{}")) for one in targets]
    assert [page(name, **{label: 0.9}) for name, label in asked] == [1, pytest.approx(0.1)]


@pytest.fixture(scope="class")
def demo(tmp_path_factory):
    """Started as the compose stack does it. Its topics have fixed names, so it has its own broker."""
    if not has_java():
        unavailable(f"needs Apache Kafka: {HOW_TO_GET_JAVA}")
    folder = tmp_path_factory.mktemp("dashboards")
    with ExitStack() as running:
        broker = running.enter_context(closing(Broker(folder)))
        assert not history_is_sent(broker.address)
        traffic = running.enter_context(Served(["demo", "--kafka", broker.address, "--traffic-only"], folder / "sent"))
        traffic.until(lambda: history_is_sent(broker.address), timeout=400)
        config = (ROOT / "deploy" / "compose" / "streameval.yaml").read_text()
        config = config.replace("kafka:9092", broker.address).replace("0.0.0.0:10473", "127.0.0.1:0")
        (folder / "streameval.yaml").write_text(config)
        demo = running.enter_context(Served(["run", "-c", "streameval.yaml"], folder / "read", cwd=folder))
        demo.until(lambda: demo.status("/-/ready") == 200, timeout=400)
        yield demo
        assert (demo.stop(), traffic.stop()) == (0, 0)


@pytest.fixture(scope="class")
def prometheus(demo, tmp_path_factory):
    with Prometheus(tmp_path_factory.mktemp("prometheus"), demo.url) as started:
        started.until(lambda: started.value("count(rate(streameval_label_delay_seconds_count[1m]) > 0)") == 7)
        yield started


def filled(query, chosen):
    return re.sub(r"\$(\w+)", lambda match: chosen[match[1]], query)


def selections(prometheus, board):
    """Every combination that the dashboard's own variables offer."""
    found = [{"__rate_interval": "1m"}]
    for variable in board["templating"]["list"][1:]:

        def options(chosen, variable=variable):
            if variable["type"] == "custom":
                return variable["query"].split(",")[:1]
            series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
            values = sorted({labels[label] for labels, _ in prometheus.query(filled(series, chosen))})
            assert values, variable["query"]
            return [variable["allValue"]] if variable["multi"] else values

        found = [chosen | {variable["name"]: value} for chosen in found for value in options(chosen)]
    return found


def labels_needed(panel, target):
    pivots = [step["options"] for step in panel.get("transformations", []) if step["id"] == "groupingToMatrix"]
    in_pivots = {pivot[key] for pivot in pivots for key in ("rowField", "columnField")}
    return in_pivots | set(re.findall(r"{{(\w+)}}", target["legendFormat"]))


def only_for(board, panel, target):
    """The demo's monitors that a query applies to, where that is not all that the dashboard offers."""
    if board["uid"] != "streameval-classifier":
        return None
    if re.search(
        r"positive_rate|estimated_|projected_|maturity|amount_|(precision|recall|auc)_(lower|upper)", target["expr"]
    ):
        return {"fraud"}
    if panel["title"] in ("Cost", "Best threshold", "Fairness"):
        return {"fraud"}
    if "streameval_class_" in target["expr"]:
        return {"tickets", "photos"}
    return {"fraud", "tickets"} if panel["title"] == "Confusion" else None


class TestTheDemoThroughABroker:
    """A class, so that the demo stops when these are done."""

    def test_it_starts_with_its_windows_filled(self, demo):
        assert_filled(demo)

    @pytest.mark.parametrize("name", sorted(BY_NAME.keys() - {"features"}))
    def test_every_query_has_data_for_every_model_that_it_applies_to(self, name, prometheus):
        """Whether the demo has a finding depends on the moment, so findings and features have their own tests."""
        board = BY_NAME[name]
        panels = [panel for panel in panels_of(board) if panel["title"] not in (*FINDING_PANELS, *NOT_IN_THE_DEMO)]
        # The demo's longest window has no baseline, and its shortest has too few images for drift.
        offered = [chosen for chosen in selections(prometheus, board) if chosen.get("window", "5m") == "5m"]
        asked = set()
        for panel, chosen in itertools.product(panels, offered):
            label_names = set()
            for target in panel["targets"]:
                if chosen["monitor"] not in (only_for(board, panel, target) or {chosen["monitor"]}):
                    continue
                query = filled(target["expr"], chosen)
                results = prometheus.query(query)
                assert any(math.isfinite(value) for _, value in results), query
                assert all(labels_needed(panel, target) <= labels.keys() for labels, _ in results), query
                assert panel["type"] != "stat" or len(results) == 1, query
                label_names |= {frozenset(labels) for labels, _ in results}
                asked.add((panel["id"], target["refId"]))
            assert panel["type"] != "table" or len(label_names) <= 1, f"the rows of {panel['title']} would not merge"
        assert len(asked) == sum(len(panel["targets"]) for panel in panels)


@pytest.fixture(scope="module")
def incident(tmp_path_factory):
    """Scrapes a monitor in which a feature has broken and recall has fallen."""
    played = play_incident(Site, features=["income", "device", "embedding"])
    with closing(played) as site, Prometheus(tmp_path_factory.mktemp("incident"), site.url) as started:
        started.until(lambda: started.value("count(streameval_finding)"))
        yield started


@pytest.mark.parametrize("name", sorted(BY_NAME.keys() - {"pipeline"}))
def test_findings_are_listed_counted_and_marked(name, incident):
    def ask(target):
        return incident.query(filled(target["expr"], {"monitor": "my monitor", "model": "v1"}))

    listed, counted, drawn = (next(one for one in BY_NAME[name]["panels"] if one["title"] == t) for t in FINDING_PANELS)
    began, opened, before, now, latest = (
        {frozenset(labels.items()): value for labels, value in ask(t)} for t in listed["targets"]
    )
    drop = next(row for row in opened if {("kind", "drop"), ("metric", "recall")} <= row)
    assert before[drop] == pytest.approx(0.9)
    assert now[drop] < 0.5
    assert opened[drop] == pytest.approx(1.7e12, rel=1e-3)
    assert opened[drop] - 3.6e6 < began[drop] <= opened[drop]
    assert latest[drop] < 0.5
    assert (dict(drop), latest[drop]) in ask(drawn["targets"][0])
    assert any(("feature", "income") in row for row in opened)
    assert sum(value for _, value in ask(counted["targets"][0])) == len(opened)
    critical, warnings = ({labels["kind"] for labels, _ in ask(mark)} for mark in BY_NAME[name]["annotations"]["list"])
    assert "drop" in critical - warnings
    assert "feature_broken" in warnings - critical


@pytest.mark.parametrize("model", ["v.", "v+1", "v1 (new"])
def test_a_models_name_is_no_pattern(model, incident):
    for mark in BY_NAME["classifier"]["annotations"]["list"]:
        results = incident.query(filled(mark["expr"], {"monitor": "my monitor", "model": model}))
        assert "v1" not in {labels.get("model") for labels, _ in results}


def test_every_query_of_features_has_data(incident):
    (chosen,) = (one for one in selections(incident, BY_NAME["features"]) if one["window"] == "5m")
    panels = [panel for panel in panels_of(BY_NAME["features"]) if panel["title"] not in FINDING_PANELS]
    assert len(panels) == 6
    for target in (target for panel in panels for target in panel["targets"]):
        results = incident.query(filled(target["expr"], chosen))
        feature = "embedding" if "distance" in target["expr"] else "income"
        assert feature in {labels["feature"] for labels, value in results if math.isfinite(value)}, target["expr"]
