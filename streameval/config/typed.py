"""From plain data to the schema's structs, with errors that name the place and the mend."""

import math
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from streameval.config.yaml_text import without_value
from streameval.core.errors import ConfigError, nearest
from streameval.core.sections import Secret, Section
from streameval.core.times import Duration

SectionT = TypeVar("SectionT", bound=Section)
_BY_CLASS = inspect.type_info(dict[str, float])


def convert(data: Any, section: type[SectionT], place: str) -> SectionT:
    prepared = _prepared(data, inspect.type_info(section), place)
    try:
        return msgspec.convert(prepared, section, strict=False, dec_hook=lambda kind, value: kind(str(value)))
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$")
        problem = problem.replace("Object missing required field", "add the key")
        problem = problem.replace("`float`, got `str`", "a number, such as 0.5")
        problem = problem.replace("`int`, got `str`", "a whole number")
        problem = problem.replace("`object`", "a mapping").replace("`array`", "a list").replace("`str`", "text")
        raise _error(place + path.rstrip("`"), problem) from None


def _error(place: str, problem: str) -> ConfigError:
    return ConfigError(f"{place.lstrip('.') or 'the config'}: {problem}")


def _prepared(data: Any, kind: inspect.Type, place: str) -> Any:
    """The data with its keys and choices checked, its secret files read, and lone values put in their lists."""
    if isinstance(kind, inspect.UnionType) and kind.includes_none and len(kind.types) == 2 and data is not None:
        kind = kind.types[0]
    if isinstance(kind, inspect.UnionType) and isinstance(kind.types[0], inspect.StructType):  # one section or a list
        kind = kind.types[isinstance(data, list | tuple)]
    if isinstance(kind, inspect.UnionType) and inspect.StrType() in kind.types:
        is_list = isinstance(data, list | tuple)
        kind = inspect.ListType(inspect.StrType()) if is_list else inspect.StrType()
    if isinstance(kind, inspect.UnionType) and inspect.FloatType() in kind.types and _BY_CLASS in kind.types:
        if isinstance(data, dict):
            return {
                _prepared(key, inspect.StrType(), place): _prepared(value, inspect.FloatType(), f"{place}.{key}")
                for key, value in data.items()
            }
        kind = inspect.FloatType()
    if (
        isinstance(kind, inspect.DictType)
        and isinstance(data, dict)
        and isinstance(kind.value_type, inspect.UnionType | inspect.StructType)
    ):
        return {key: _prepared(value, kind.value_type, f"{place}.{key}") for key, value in data.items()}
    if isinstance(kind, inspect.StructType) and isinstance(data, dict):
        section = _prepared_section(data, {field.name: field.type for field in kind.fields}, place)
        for field in kind.fields:
            if field.required and field.name not in section and isinstance(field.type, inspect.LiteralType):
                raise _error(place, f"add the key `{field.name}`, one of {', '.join(map(str, field.type.values))}")
        return section
    if isinstance(kind, inspect.ListType) and not isinstance(data, dict):
        items = data if isinstance(data, list | tuple) else [data]
        return [_prepared(item, kind.item_type, f"{place}[{at}]") for at, item in enumerate(items)]
    if isinstance(kind, inspect.LiteralType):
        choices = {str(choice).lower(): choice for choice in kind.values}
        if str(data).lower() not in choices:
            raise _error(place, f"{without_value(data)!r} is not one of {', '.join(map(str, kind.values))}")
        return choices[str(data).lower()]
    if isinstance(kind, inspect.StrType) and isinstance(data, int | float):
        return str(data).lower()
    if isinstance(kind, inspect.FloatType) and isinstance(data, str | float):
        try:
            number = float(data)
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            raise _error(place, f"{data!r} is not a number; write it like 0.5")
        return number
    if isinstance(kind, inspect.CustomType) and kind.cls is Duration and not isinstance(data, str | int | float):
        raise _error(place, "expected one duration, such as 5m")
    return data


def _prepared_section(data: dict[Any, Any], fields: dict[str, inspect.Type], place: str) -> dict[str, Any]:
    secret_files = {f"{name}_file": name for name, kind in fields.items() if _is_secret(kind)}
    section = {}
    for key, value in data.items():
        if key not in fields and key not in secret_files:
            first_word = str(key).partition(" ")[0]  # of `password secret`, where the colon is left out
            shown = f"{first_word} …" if first_word in fields else without_value(key)
            raise _error(f"{place}.{shown}", f"unknown key; {nearest(shown, [*fields, *secret_files])}")
        if value is None:
            continue
        if key in secret_files:
            try:
                section[secret_files[key]] = Path(str(value)).read_text("utf-8-sig").rstrip("\r\n")
            except (OSError, UnicodeError) as error:
                raise _error(
                    f"{place}.{key}", f"cannot read {value}: {getattr(error, 'strerror', 'not text')}"
                ) from None
        else:
            section[key] = _prepared(value, fields[key], f"{place}.{key}")
        if _is_secret(fields[secret_files.get(key, key)]) and not section[secret_files.get(key, key)]:
            raise _error(f"{place}.{key}", "is empty")
    return section


def _is_secret(kind: inspect.Type) -> bool:
    return any(getattr(member, "cls", None) is Secret for member in getattr(kind, "types", ()))
