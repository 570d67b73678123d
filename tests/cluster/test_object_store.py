"""On an object store, a query fetches each file only when it needs it. A merge must not take it away before then."""

import logging
import shutil
import time
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pyarrow.fs
import pytest

from harness.spark import S3
from streameval.ledger.records import Records, committed
from streameval.store import shared
from streameval.store.store import Store, read_manifest
from tests.support.engine import T0
from tests.support.shards import Sharded


class NoFolder(pyarrow.fs.SubTreeFileSystem):
    def open_output_stream(self, path, **options):
        self.create_dir(str(Path(path).parent))
        return super().open_output_stream(path, **options)


@pytest.fixture(params=["stand-in", pytest.param("S3", marks=pytest.mark.long_spark)])
def driven(request, tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.NOTSET, "streameval")  # so that it is restored after a task has quietened it
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    if request.param == "S3":
        with S3(tmp_path) as s3:
            yield Sharded(tmp_path, 2, shared=s3.dir)
    else:
        system = NoFolder(str(tmp_path), pyarrow.fs.LocalFileSystem())
        monkeypatch.setattr(shared, "_system_of", lambda uri: (system, "bucket"))
        yield Sharded(tmp_path, 2)


def predict(driven, first):
    return driven.send("predictions", [{"id": n, "score": 0.9} for n in range(first, first + 10)]).advance(T0)


def merge_away(driven, files):
    for first in range(10, 200, 10):
        predict(driven, first).engine.checkpoint()
        if not {*files} & {*driven.engine.ledger.files}:
            return
    pytest.fail("the files were never merged")


def rows_of(records):
    shutil.rmtree(shared._cache())  # the merge ran in this process, and left copies there
    return sum(map(len, records.tables("predictions")))


def assert_only_named_files_are_left(driven):
    driven.engine.checkpoint()
    with driven.store.shared.opened("read") as (system, root):
        found = system.get_file_info(pyarrow.fs.FileSelector(f"{root}/ledger", recursive=True))
    assert {one.base_name for one in found if one.is_file} == {one.file.name for one in driven.engine.ledger.files}


def test_a_query_of_the_last_commit_outlives_a_merge_and_the_old_files_go_later(driven, monkeypatch):
    predict(driven, 0).engine.checkpoint()
    contents = committed(partial(read_manifest, driven.folder / "state"))()
    merge_away(driven, contents.files)
    codec = driven.engine.ledger.records().codec
    assert rows_of(Records(Store(shared=driven.store.shared), codec, lambda: contents)) == 10
    assert not driven.engine.needs_checkpoint
    later = time.monotonic() + 16 * 60
    monkeypatch.setattr(shared, "time", SimpleNamespace(monotonic=lambda: later))
    assert driven.engine.needs_checkpoint
    assert_only_named_files_are_left(driven)


def test_a_query_in_the_daemon_keeps_its_files_for_as_long_as_it_runs(driven, monkeypatch):
    monkeypatch.setattr(driven.engine._sweeper, "_seconds", 0)
    records = predict(driven, 0).engine.ledger.records()
    merge_away(driven, records.files)
    assert rows_of(records) == 10
    del records
    assert_only_named_files_are_left(driven)
