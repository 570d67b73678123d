"""The join done durably in Quix Streams, with river's metrics. usage: SERVERS PAIRS STATE_DIR TOPIC...

In its favour: the topics are co-partitioned by id, it writes no changelog, and its metrics are not stored.
"""

import sys
import uuid
from typing import Any

from quixstreams import Application, State
from river_script import RollingMetrics


def main() -> None:
    servers, pairs, state_dir, *topics = sys.argv[1:]
    rolling, remaining = RollingMetrics(), int(pairs)
    app = Application(
        servers,
        consumer_group=uuid.uuid4().hex,
        auto_offset_reset="earliest",
        state_dir=state_dir,
        commit_interval=10,
        use_changelog_topics=False,
        consumer_extra_config={"fetch.queue.backoff.ms": 10, "enable.metrics.push": False},
        loglevel="ERROR",
    )

    def join(record: dict[str, Any], state: State) -> None:
        nonlocal remaining
        other = state.get("waiting")
        if other is None:
            state.set("waiting", record)
            return
        state.delete("waiting")
        both = record | other
        rolling.update(bool(both["label"]), both["score"])
        remaining -= 1
        if not remaining:
            app.stop()

    predictions, labels = (app.dataframe(app.topic(topic)) for topic in topics)
    predictions.concat(labels).update(join, stateful=True)
    app.run()
    assert not remaining
    print(rolling)


if __name__ == "__main__":
    main()
