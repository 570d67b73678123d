"""What `streameval sql` reads of a monitor's state."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from functools import partial

import msgspec
import pyarrow as pa

from streameval.cluster.dealing import shared_folder
from streameval.core.config import Config, MonitorConfig
from streameval.core.findings import Finding
from streameval.ledger.records import Records, committed
from streameval.ledger.sql import answer
from streameval.ledger.tables import TIME, Codec
from streameval.offline.stored import stored_findings, stored_state
from streameval.store.store import Store, read_manifest
from streameval.tasks import make_task

_FINDINGS = pa.schema(
    dict.fromkeys(
        ("kind", "severity", "model", "metric", "slice_by", "slice", "feature", "class", "segment"), pa.string()
    )
    | dict.fromkeys(("onset", "start", "end"), TIME)
    | dict.fromkeys(("before", "now", "latest"), pa.float64())
    | {"summary": pa.string(), "suspects": pa.string()}
)


def ask(
    config: Config, monitor: MonitorConfig, query: str, as_text: Callable[[pa.DataType], bool]
) -> AbstractContextManager[pa.RecordBatchReader]:
    folder, manifest = stored_state(config.state_dir, monitor)
    store = Store(folder, shared_folder(config, manifest.shared if manifest else None))
    codec = Codec(make_task(monitor).layouts, monitor.slices, monitor.has_weights)
    records = Records(store, codec, committed(partial(read_manifest, folder)))
    return answer(query, records, lambda: findings_table(stored_findings(folder)), as_text)


def findings_table(findings: Iterable[Finding]) -> pa.Table:
    rows = []
    for finding in findings:
        times = {"start": int(finding.start), "end": None if finding.end is None else int(finding.end)}
        times["onset"] = int(finding.onset or finding.start)
        spelled = {"severity": finding.severity, "suspects": msgspec.json.encode(finding.suspects).decode()}
        names = {"class": finding.class_name, "segment": finding.segment and " & ".join(finding.segment)}
        rows.append(msgspec.structs.asdict(finding) | times | spelled | names)
    return pa.Table.from_pylist(rows, _FINDINGS)
