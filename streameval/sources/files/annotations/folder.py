"""Recognising a folder of YOLO or VOC files, and reading its images."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from streameval.sources.files.annotations.image import Image
from streameval.sources.files.annotations.names import Names, is_of_names, names_near, read_names
from streameval.sources.files.annotations.voc import read_voc
from streameval.sources.files.annotations.yolo import is_yolo, read_yolo
from streameval.sources.files.content import read_text
from streameval.sources.files.folders import files_and_tables, matches

_NO_IMAGE = re.compile(r"readme.*|licen[cs]e.*|(train|val|valid|test|trainval)\.txt", re.IGNORECASE)
"""What lies beside the images' files: notes, and lists of images."""
_PICTURES = {".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff"}
_RECORDS = {".csv", ".tsv", ".parquet", ".jsonl", ".ndjson"}


@dataclass(frozen=True)
class AnnotationFolder:
    format: Literal["YOLO", "VOC"]
    path: Path
    """The first of the paths that were given."""
    files: list[Path]
    whole_folders: list[Path]
    file_of_names: Path | None
    encoding: str

    @classmethod
    def among(cls, given: list[Path], encoding: str) -> "AnnotationFolder | None":
        """None if the paths hold something else. They may be folders or files, with a file of class names."""
        paths = [path for one in given for path in matches(one)]
        folders = [path for path in paths if path.is_dir()]
        found = [
            *(path for path in paths if path.is_file()),
            *(one for top in folders for one in files_and_tables(top)),
        ]
        files = sorted({one for one in found if not (is_of_names(one) or _NO_IMAGE.fullmatch(one.name))})
        if not all(map(matches, given)) or any(one.suffix in _RECORDS or one.is_dir() for one in files):
            return None
        texts, xmls = ([one for one in files if one.suffix.lower() == suffix] for suffix in (".txt", ".xml"))
        named = next((path for path in paths if path.is_file() and is_of_names(path)), None)
        has_others = any(one.suffix in (".json", ".gz", "") for one in files)
        if xmls and (not has_others or "<annotation" in read_text(xmls[0], encoding, 1 << 16)):
            return cls("VOC", given[0], xmls, folders, named, encoding)
        verdicts = (verdict for one in texts if (verdict := is_yolo(one, encoding)) is not None)
        is_of_yolo = next(verdicts, not has_others)
        if texts and is_of_yolo:
            return cls("YOLO", given[0], texts, folders, named, encoding)
        return None

    def images(self, needs_scores: bool) -> list[Image]:
        read = read_yolo if self.format == "YOLO" else read_voc
        return [read(path, self.encoding, needs_scores) for path in self.files]

    def names(self) -> Names | None:
        if self.file_of_names:
            return read_names(self.file_of_names, self.encoding)
        return names_near(self.files[0].parent, self.encoding) if self.format == "YOLO" else None

    def pictures(self) -> list[Path]:
        """Beside YOLO's files, or in the matching folder under `images`. One with no file has nothing in it."""
        own = {file.parent.absolute() for file in self.files} if self.whole_folders and self.format == "YOLO" else set()
        folders = own | {Path("/images/".join(f"{one.as_posix()}/".rsplit("/labels/", 1))) for one in own}
        return sorted(one for folder in folders for one in folder.glob("*") if one.suffix.lower() in _PICTURES)
