"""Ninety minutes of a daemon's series, as input for `promtool test rules`."""

import json

import yaml

from harness.programs import ROOT
from streameval.core.metrics import ALERTED_ON, DECLARED
from tests.support.prometheus import promtool

RULES_FILE = ROOT / "deploy" / "prometheus" / "alerts.yml"
RULES = [rule for group in yaml.safe_load(RULES_FILE.read_text())["groups"] for rule in group["rules"]]
ALERTS = {rule["alert"].removeprefix("Streameval"): rule for rule in RULES if "alert" in rule}

MINUTES, ONSET = 90, 20
MODEL = 'v2 "new" \\ {a}'  # breaks any template that does not quote it


def after_onset(before, after, until=MINUTES + 1):
    """Each value is a number, None for no sample, or a function of the minute."""
    return lambda minute: _at(after if ONSET <= minute < until else before, minute)


def counting(a_minute, then=None):
    """A counter that changes its pace at the onset."""
    return after_onset(lambda minute: a_minute * minute, lambda m: a_minute * ONSET + (then or 0) * (m - ONSET))


def _at(value, minute):
    return value(minute) if callable(value) else value


def _selector(name, labels):
    return name + "{" + ",".join(f"{key}={json.dumps(value)}" for key, value in labels.items()) + "}"


class Replica:
    """Healthy, until some series are replaced with `set`."""

    def __init__(self, instance="a", job="eval", alert_labels=None):
        self._target, self._series = {"job": job, "instance": instance}, {}
        self._alert_labels = alert_labels or {}
        self._add("up", 1, prefix="")
        self._add("process_start_time_seconds", 0, prefix="")
        self._add("build_info", 1)
        self._add("kafka_up", 1)
        self._add("checkpoint_timestamp_seconds", lambda minute: 60 * minute - 5)
        self._add("config_reload_failed", 0)
        self._add("kafka_lag_records", lambda minute: minute % 7 * 30, topic="t", partition="0")
        self._add("kafka_lost_records_total", 0, topic="t", partition="0")
        self._add_monitor({"monitor": "fraud"})

    def set(self, name, value, **labels):
        found = [key for key in self._series if key[0] == name and labels.items() <= dict(key[2]).items()]
        assert found, (name, labels)
        self._series.update(dict.fromkeys(found, value))
        return self

    def finds(self, minutes, start=60 * ONSET, now=0.65, **labels):
        """A finding that is open for so long from `ONSET`. Its fault began four minutes before it opened."""
        times = {"onset_timestamp_seconds": start - 240, "start_timestamp_seconds": start}
        for name, value in (times | {"before": 0.8, "now": now, "latest": now - 0.05}).items():
            self._add(f"finding_{name}", after_onset(None, value, ONSET + minutes), monitor="fraud", **labels)
        return self

    def down(self, start, end=MINUTES + 1):
        """Its scrapes fail in these minutes."""
        for key, value in self._series.items():
            failed = 0 if key[0] == "up" else None
            self._series[key] = lambda m, value=value, failed=failed: failed if start <= m < end else _at(value, m)
        return self

    def input_series(self):
        for (name, prefix, labels), value in self._series.items():
            values = (_at(value, minute) for minute in range(MINUTES + 1))
            text = " ".join("stale" if one is None else str(one) for one in values)
            yield {"series": _selector(prefix + name, self._target | dict(labels)), "values": text}

    def _add(self, name, value, prefix="streameval_", **labels):
        labels |= self._alert_labels if DECLARED.get(name) in ALERTED_ON else {}
        self._series[name, prefix, tuple(labels.items())] = value

    def _add_monitor(self, of):
        self._add("stream_timestamp_seconds", lambda minute: 60 * minute, **of)
        self._add("monitor_up", 1, **of)
        self._add("monitor_topic_missing", 0, topic="t", **of)
        if self._alert_labels:
            self._add("alert_labels", 1, **of)
        self._add("overflow_total", 0, limit="max_models", **of)
        self._add("checkpoint_interval_seconds", 10, **of)
        for reason in ("malformed", "bad_value"):
            self._add("rejections_total", 0, stream="labels", reason=reason, **of)


def check(folder, replicas, fired=(), at=None):
    """Exactly the `fired` alerts ever fire. `at` maps a minute and an alert to its firing (labels, message) pairs."""
    ever = f'group without (alertstate, severity) (max_over_time(ALERTS{{alertstate="firing"}}[{MINUTES}m]))'
    samples = [{"labels": _selector("", {"alertname": f"Streameval{n}"} | labels), "value": 1} for n, labels in fired]
    test = {
        "interval": "1m",
        "input_series": [series for replica in replicas for series in replica.input_series()],
        "promql_expr_test": [{"expr": ever, "eval_time": f"{MINUTES}m", "exp_samples": samples}],
        "alert_rule_test": [
            {
                "eval_time": f"{minute}m",
                "alertname": f"Streameval{name}",
                "exp_alerts": [
                    {
                        "exp_labels": ALERTS[name]["labels"] | labels,
                        "exp_annotations": ALERTS[name]["annotations"] | {"description": message},
                    }
                    for labels, message in firing
                ],
            }
            for (minute, name), firing in (at or {}).items()
        ],
    }
    path = folder / "rule-test.yml"
    path.write_text(json.dumps({"rule_files": [str(RULES_FILE)], "evaluation_interval": "1m", "tests": [test]}))
    result = promtool("test", "rules", path)
    assert result.returncode == 0, result.stdout + result.stderr
