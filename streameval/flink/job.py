"""`streameval flink-sql`: the job for one monitor. It reads, pairs, turns each change into cells, and counts them."""

from streameval.core.config import STREAMS, Config, MonitorConfig
from streameval.core.errors import ConfigError
from streameval.core.times import SECOND
from streameval.flink import sql
from streameval.flink.buckets import bucket_steps, coarser
from streameval.flink.connectors import millis, sink_table, source_table, topic_settings
from streameval.flink.coverage import unhonoured_keys
from streameval.flink.layout import Layout
from streameval.flink.pairing import pairing_views
from streameval.flink.reading import StreamReading
from streameval.flink.records import COUNTER, NONE, SUMS, VERSION
from streameval.flink.sql import Columns, Sql, case, literal, same, select, text, view
from streameval.flink.tasks.counting import CellsOf

_SLICES_DROP_BITS = 2
_KEY = {"version": "INT", "monitor": "STRING", "job": "STRING", "kind": "STRING", "pane": "BIGINT"}
_KEY |= dict.fromkeys(("model", "slice_by", "slice", "label", "prediction"), "STRING")
_KEY |= dict.fromkeys(("bits", "bucket", "bin", "rank"), "INT")
_VALUE = {"count": "BIGINT", "sums": "ARRAY<BIGINT>", "latest": "BIGINT"}
_SUMS = [f"sum_{at}" for at in range(SUMS)]


def job_sql(config: Config, monitor: MonitorConfig) -> str:
    layout = Layout(monitor)
    if keys := unhonoured_keys(monitor):
        raise ConfigError(f"monitor {monitor.name}: the Flink job cannot honour `{'`, `'.join(keys)}`")
    readings = {stream: StreamReading(layout, stream) for stream in STREAMS}
    carried = readings["predictions"].columns
    statements = [
        _header(layout),
        _settings(config, layout),
        *(source_table(config.kafka, layout, stream, readings[stream].sources) for stream in STREAMS),
        sink_table(config.kafka, layout, _KEY, _VALUE, config.checkpoint_interval),
        *(statement for stream in STREAMS for statement in readings[stream].views()),
        *pairing_views(monitor, carried),
        *_cell_views(layout, list(carried)),
        _insert(layout),
    ]
    return "\n\n".join(statements) + "\n"


def _header(layout: Layout) -> str:
    settings = " ".join(f"--config {key}={value}" for key, value in topic_settings(layout).items())
    return (
        f"-- streameval job {layout.job}, for Flink 2.2 with flink-sql-connector-kafka 5.0. Create its topic first:\n"
        f"--   kafka-topics.sh --bootstrap-server HOST:PORT --create --topic {layout.topic} {settings}"
    )


def _settings(config: Config, layout: Layout) -> Sql:
    settings = {
        "pipeline.name": f"streameval {layout.config.name}",
        "pipeline.object-reuse": "true",
        "execution.runtime-mode": "streaming",
        "execution.checkpointing.interval": millis(config.checkpoint_interval.micros),
        "execution.checkpointing.incremental": "true",
        "execution.checkpointing.externalized-checkpoint-retention": "RETAIN_ON_CANCELLATION",
        "state.backend.type": "rocksdb",
        "state.backend.rocksdb.use-bloom-filter": "true",
        "table.local-time-zone": "UTC",
        "table.exec.state.ttl": millis(layout.config.memory),
        "table.exec.mini-batch.enabled": "true",
        "table.exec.mini-batch.allow-latency": "1 s",
        "table.exec.mini-batch.size": "50000",
        "table.exec.sink.upsert-materialize": "NONE",
    }
    return "\n".join(f"SET '{key}' = {literal(value)};" for key, value in settings.items())


def _cell_views(layout: Layout, carried: list[str]) -> list[Sql]:
    """They end in `cells`, which has a row for each cell that a change counts in."""
    config, counting = layout.config, layout.counting
    slices = [f"slice_{at}" for at in range(len(config.slices))]
    by_role = {
        "role = 'counter'": [_row(CellsOf(COUNTER, label="label"), latest="stamp")],
        "role = 'delay'": [_row(CellsOf(COUNTER, label="label", sums=["stamp / 1000"]))],
        "role = 'prediction'": [_row(cells) for cells in counting.prediction_cells()],
    }
    of_pairs = [_row(cells) for cells in counting.pair_cells()]
    width = f"CAST({layout.pane_seconds * SECOND:.0f} AS BIGINT)"
    pane = f"(stamp - MOD(MOD(stamp, {width}) + {width}, {width})) / 1000000" if layout.pane_seconds else "0"
    shared = same("weight", *slices) | {"model": "COALESCE(`model`, '')"}
    shared["pane"] = f"CAST({case([(f'cell_kind = {text(COUNTER)}', '0')], pane)} AS BIGINT)"
    unsliced = shared | {column.removeprefix("cell_"): column for column in of_pairs[0]}

    # Grouping by these too makes the group the sink's whole key. Otherwise each update would first be a tombstone.
    origin = {"version": str(VERSION), "monitor": text(config.name), "job": text(layout.job)}

    def series(slice_by: str, value: Sql, dropped_bits: int) -> Columns:
        bits = case([("score IS NULL", str(NONE))], str(config.counts_bits - dropped_bits))
        bucket = coarser("fine_bucket", dropped_bits) if dropped_bits else "fine_bucket"
        return origin | {"slice_by": text(slice_by), "slice": value, "bits": bits, "bucket": f"COALESCE({bucket}, 0)"}

    whole = series("", text(""), 0)
    sliced = [whole, *(series(*one, _SLICES_DROP_BITS) for one in zip(config.slices, slices, strict=True))]
    steps = bucket_steps("fine_bucket", "score", config.counts_bits, counting.probability)
    return [
        *sql.in_steps("scored", "changes", ["role", "weight", "stamp", "label", *carried], counting.pair_steps()),
        view("unsliced", select(unsliced, sql.for_each("scored", of_pairs, by_role))),
        *sql.in_steps("bucketed", "unsliced", list(unsliced), steps),
        view(
            "cells",
            select(same(*_KEY, "weight", "latest", *_SUMS), sql.for_each("bucketed", [whole], {"is_sliced": sliced})),
        ),
    ]


def _row(cells: CellsOf, latest: Sql = "0") -> Columns:
    sums = [*cells.sums, *["0"] * (SUMS - len(cells.sums))]
    typed = {
        "kind": (text(cells.kind), "STRING"),
        "label": (cells.label, "STRING"),
        "prediction": (cells.prediction, "STRING"),
        "score": (cells.score, "DOUBLE"),
        "bin": (f"COALESCE({cells.bin}, {NONE})", "INT"),
        "rank": (f"COALESCE({cells.rank}, {NONE})", "INT"),
        "is_sliced": (str(cells.is_sliced).upper(), "BOOLEAN"),
        "latest": (latest, "BIGINT"),
    }
    typed |= {
        name: (one if one == "0" else f"COALESCE({one}, 0)", "BIGINT") for name, one in zip(_SUMS, sums, strict=True)
    }
    return {f"cell_{name}": f"CAST({value} AS {kind})" for name, (value, kind) in typed.items()}


def _insert(layout: Layout) -> Sql:
    """Counts must outlast the join's state: one that expired would start again from zero."""
    columns = same(*_KEY)
    sums = ", ".join(f"SUM(weight * {name})" for name in _SUMS)
    columns |= {"count": "SUM(CAST(weight AS BIGINT))", "sums": f"ARRAY[{sums}]", "latest": "MAX(latest)"}
    hint = f" /*+ STATE_TTL('cells' = '{millis(layout.retention + layout.config.memory)}') */"
    return f"INSERT INTO counts\n{select(columns, 'cells', hint)}\nGROUP BY {', '.join(f'`{key}`' for key in _KEY)};"
