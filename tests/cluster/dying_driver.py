"""`streameval`, which kills itself at the step of a sharded commit that the file `$KILL_AT` names, once that exists."""

import os
import signal
import sys
from pathlib import Path

from streameval.cli.main import main
from streameval.cluster.engine import ClusterEngine
from streameval.store import shared
from streameval.store.files import DiskFiles

STEPS = {
    "before the tasks' files are named": (ClusterEngine, "checkpoint"),
    "before the timeline's files are synced": (DiskFiles, "sync"),
    "before the manifest is renamed": (Path, "replace"),
    "before old local files are removed": (DiskFiles, "remove_discarded"),
    "before old shared files are removed": (shared.SharedFolder, "sweep"),
}


def _engine_in_the_stack():
    frame = sys._getframe()
    while frame and not isinstance(frame.f_locals.get("self"), ClusterEngine):
        frame = frame.f_back
    return frame and frame.f_locals["self"]


def _die_before(step, owner, name):
    original, order = getattr(owner, name), Path(os.environ["KILL_AT"])

    def replacement(self, *arguments, **options):
        if order.exists() and (engine := _engine_in_the_stack()):
            wanted, _, records = order.read_text().partition("\n")
            read = sum(sum(own.values()) for own in engine.state.counters.records.values())
            if wanted == step and read > int(records):  # so that the commit has new records to lose
                os.kill(os.getpid(), signal.SIGKILL)
        return original(self, *arguments, **options)

    setattr(owner, name, replacement)


if __name__ == "__main__":
    for step, place in STEPS.items():
        _die_before(step, *place)
    main()
