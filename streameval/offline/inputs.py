"""Opening the files of `--predictions` and `--labels`."""

import logging
import os
import shutil
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path

from streameval.config.monitor import require_proxies_apart
from streameval.core.config import STREAMS, MonitorConfig, Source, Stream, StreamConfig
from streameval.core.errors import ConfigError, Failure, nearest
from streameval.core.messages import Delivery, Undecoded
from streameval.core.plan import Plan
from streameval.core.times import wall_clock
from streameval.core.values import Kind
from streameval.offline.assembling.assembly import Assembly
from streameval.offline.assembling.files import add_empty_images, saved
from streameval.offline.assembling.gather import gathered
from streameval.offline.assembling.images import assembled_images, coco_images
from streameval.sources.files import coco
from streameval.sources.files.annotations.folder import AnnotationFolder
from streameval.sources.files.coco_results import decode_results
from streameval.sources.files.columns import folded, wanted_spellings
from streameval.sources.files.content import DEFAULT_ENCODING, require_known_encoding
from streameval.sources.files.delimited import MissingColumn
from streameval.sources.files.folders import Part, matches, parts_of
from streameval.sources.files.record_file import RecordFile
from streameval.tasks import AnyTask, make_task
from streameval.tasks.detection.records import DetectionConfig
from streameval.tasks.gathering import GATHERINGS

log = logging.getLogger(__name__)

Files = dict[Stream, list[RecordFile]]

_ROWS_OF_A_FILE = 1 << 40


def open_files(
    config: MonitorConfig,
    paths: dict[Stream, list[Path]],
    scratch: Path,
    cleanup: ExitStack,
    encoding: str,
    most_rows: int | None = None,
) -> Files:
    """A file that is given for both streams holds both. It is read once for each source that it is offered to.

    A caller that will stop after `most_rows` says so, to spare a large table from being copied whole.
    """
    require_known_encoding(encoding)
    task, files = make_task(config), {stream: list[RecordFile]() for stream in STREAMS}
    plans = {source.key: Plan(config, task, source, _row_fields(config, source)) for source in config.sources()}
    assemblies = _annotation_folders(config, task, paths, encoding)
    offers: defaultdict[object, dict[str, Part]] = defaultdict(dict)
    for stream in STREAMS:
        assembled = {one.plan.source.key for one in assemblies}
        for source, part in _offers(config.sources(stream), paths[stream], assembled):
            offers[part.table or _identity(part.path)][source.key] = part
    for number, parts in enumerate(offers.values()):
        readers, first = [plans[key].source for key in parts], next(iter(parts.values()))
        copy = scratch / str(number)
        if first.table:
            first.table.copy_to(copy, partial(_wanted_by, [plans[key] for key in parts], first.path), most_rows)
        else:
            copy = _readable_twice(first.path, copy) if len(readers) > 1 or most_rows is None else first.path
        for key, part in parts.items():
            source = plans[key].source
            first_id = number * _ROWS_OF_A_FILE if len({one.stream for one in readers}) > 1 else None
            opened = partial(RecordFile, part, plans[key], first_id, copy, encoding, config.max_record_bytes)
            if _may_be_for_another(source, readers) and not _has_its_columns(opened):
                readers.remove(source)
                continue
            files[source.stream].append(cleanup.enter_context(closing(opened())))
        require_proxies_apart(readers, str(first.path), "give each file as SOURCE=PATH")
    for source in (source for source in config.sources() if source.keys.gather):
        if rows := [file for file in files[source.stream] if file.plan is plans[source.key]]:
            assemblies.append(gathered(config, Plan(config, task, source), rows))
            files[source.stream] = [file for file in files[source.stream] if file.plan is not plans[source.key]]
    _convert_coco(files, task)
    if most_rows is None:
        add_empty_images(config, [one for one in assemblies if one.omits_empty], files)
    for file in saved(config, assemblies, scratch):
        files[file.plan.stream].append(cleanup.enter_context(closing(file)))
    return files


def _row_fields(config: MonitorConfig, source: Source) -> dict[str, Kind] | None:
    return GATHERINGS[config.task, source.stream].fields if source.keys.gather else None


def _annotation_folders(
    config: MonitorConfig, task: AnyTask, paths: dict[Stream, list[Path]], encoding: str
) -> list[Assembly]:
    if not isinstance(config, DetectionConfig):
        return []
    folders = {}
    for source in (source for source in config.sources() if not source.keys.gather):
        addressed = (_addressed(config.sources(source.stream), given) for given in paths[source.stream])
        if folder := AnnotationFolder.among([path for meant, path in addressed if source in meant], encoding):
            if paths["predictions"] == paths["labels"]:
                raise ConfigError(f"{folder.path} holds {folder.format} files, so give the labels with --labels")
            folders[Plan(config, task, source)] = folder
    return assembled_images(config, folders, coco_images(paths["labels"], encoding)) if folders else []


def _wanted_by(plans: list[Plan], table: Path, columns: list[str]) -> list[str]:
    if any(plan.has_jq for plan in plans):
        return columns
    wanted = {name for plan in plans for name in wanted_spellings(columns, plan, str(table)).values()}
    return [name for name in columns if name in wanted]


def _offers(sources: list[Source], paths: list[Path], assembled: Collection[str] = ()) -> list[tuple[Source, Part]]:
    addressed = [_addressed(sources, given) for given in paths]
    offers = [
        (source, part)
        for source in sources
        if source.key not in assembled
        for part in parts_of([path for meant, path in addressed if source in meant], len(paths) > 1)
    ]
    if paths and not offers and not any(source.key in assembled for source in sources):
        raise Failure(f"{paths[0]} and the paths given with it have no records in Parquet, CSV or JSON Lines")
    return offers


def _addressed(sources: list[Source], given: Path) -> tuple[list[Source], Path]:
    """NAME=PATH is for the source of that name. Any other path is for all, as is a `key=value` folder that exists."""
    name, _, rest = str(given).partition("=")
    if not rest:
        return sources, given
    named, is_a_path = [source for source in sources if source.name == name], bool(matches(given))
    if named and is_a_path and matches(Path(rest)):
        raise ConfigError(
            f"{given} is a path, and is also {rest} for the source `{name}`; write either path in full, from the root"
        )
    if named and not is_a_path:
        return named, Path(rest)
    if not is_a_path and "/" not in name and matches(Path(rest)):
        raise ConfigError(f"{given}: there is no source `{name}`; {nearest(name, (one.name for one in sources))}")
    return sources, given


def _may_be_for_another(source: Source, readers: list[Source]) -> bool:
    return any(one.stream == source.stream and one != source for one in readers)


def _has_its_columns(opened: Callable[[], RecordFile]) -> bool:
    with closing(opened()) as file, suppress(MissingColumn):
        next(file.batches(), None)
        return True
    return False


def paths_of(
    config: MonitorConfig, predictions: list[Path], labels: list[Path] | None, encoding: str = DEFAULT_ENCODING
) -> dict[Stream, list[Path]]:
    """Without files of their own, the labels are in the predictions'. If the monitor may do without, it is told so."""
    require_known_encoding(encoding)
    may_lack_labels = config.labels == StreamConfig() and (config.features or config.topics)
    if not labels and may_lack_labels and not _may_hold_labels(config, predictions, encoding):
        config.labels = []
    if labels and not config.has_labels:
        config.labels = StreamConfig()
    return {"predictions": predictions, "labels": labels or predictions if config.has_labels else []}


def _may_hold_labels(config: MonitorConfig, paths: list[Path], encoding: str) -> bool:
    """The first file with records tells, in each folder: a whole day may have no labels yet."""
    task, settled = make_task(config), set()
    plan = Plan(config, task, config.sources("labels")[0])
    for _, part in _offers(config.sources("predictions"), paths):
        if part.table:
            wanted = {folded(name) for path in plan.paths[task.label_field] for name in path.top_level_names}
            if not wanted.isdisjoint(map(folded, [*part.table.columns(), *part.columns])):
                return True
            continue
        if part.path.parent in settled:
            continue
        if not part.path.is_file():  # to look into a pipe would use it up
            return True
        with closing(RecordFile(part, plan, 0, part.path, encoding, config.max_record_bytes)) as file:
            if holds := file.may_hold(task.label_field):
                return True
        if holds is not None:
            settled.add(part.path.parent)
    return False


def abreast(files: Files, on_progress: Callable[[float], None]) -> Iterator[Delivery]:
    """Both streams in step, so that a label usually finds its prediction still in memory."""
    sizes = {stream: sum(file.size for file in own) for stream, own in files.items()}
    read = dict.fromkeys(files, 0)

    def batches_of(stream: Stream) -> Iterator[tuple[str, Undecoded]]:
        before = 0
        for file in files[stream]:
            for records in file.batches():
                read[stream] = before + file.bytes_read
                yield file.plan.source.key, records
            read[stream] = before = before + file.size

    batches = {stream: batches_of(stream) for stream in files}
    while batches:
        stream = min(batches, key=lambda stream: read[stream] / max(sizes[stream], 1) + 0.02 * (stream == "labels"))
        if (batch := next(batches[stream], None)) is None:
            del batches[stream]
            continue
        yield Delivery([batch], wall_clock())
        on_progress(sum(read.values()) / max(sum(sizes.values()), 1))


def _identity(path: Path) -> object:
    try:
        status = os.stat(path)
    except OSError as error:
        raise Failure(f"cannot read {path}: {error.strerror}") from None
    return status.st_dev, status.st_ino


def _readable_twice(path: Path, copy: Path) -> Path:
    if not (path.is_fifo() or path.is_char_device()):
        return path
    with path.open("rb") as pipe, copy.open("wb") as file:
        shutil.copyfileobj(pipe, file)
    return copy


def _convert_coco(files: Files, task: AnyTask) -> None:
    annotated = [
        f
        for f in files["labels"]
        if not f.plan.has_jq and coco.is_annotations(f.load_document("{", coco.decode_annotations))
    ]
    if not annotated:
        return
    results = [
        f for f in files["predictions"] if not f.plan.has_jq and coco.is_results(f.load_document("[", decode_results))
    ]
    if task.meaning.get("box_format") != "xywh":
        raise ConfigError(
            f"{annotated[0].path} is in COCO's format, which needs the task detection and `box_format: xywh`"
        )
    converted = coco.as_records([file.document for file in results], [file.document for file in annotated])
    for own, records in ((results, converted.predictions), (annotated, converted.labels)):
        for at, file in enumerate(own):
            file.document, file.has_text_ids = [] if at else records, converted.has_text_ids
    if converted.unknown_categories:
        log.warning(
            "the results have categories that the annotation file lacks, such as %s. A model's class indexes are often "
            "not COCO's category ids; map them first",
            converted.unknown_categories[:3],
        )
