"""Reading a recipe, and finding the steps that it names."""

import inspect
import re
import tomllib
from dataclasses import dataclass
from importlib import import_module
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from paynopay_contracts.errors import PaynopayError, did_you_mean
from paynopay_training.workbench import kinds
from paynopay_training.workbench.manifest import ATTRIBUTE_NAME

_PACKAGE = "paynopay_training.workbench"
_STEP_NAME = re.compile(r"([a-z][a-z0-9_-]*\.)?[a-z][a-z0-9_-]*")

Settings = TypeVar("Settings", bound=BaseModel)


class _Outline(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    format_version: Literal[1]
    title: str
    attribute: str = Field(default="account_score", pattern=ATTRIBUTE_NAME)
    label: dict[str, Any] | None = None
    split: dict[str, Any] = {"step": "holdout"}
    select: list[dict[str, Any]] = []
    encoding: dict[str, Any] = {"step": "columns"}
    model: dict[str, Any]
    section: list[dict[str, Any]] = []


@dataclass(frozen=True)
class Recipe:
    name: str
    source: str
    title: str
    attribute: str  # the score's name in `account` events
    label: kinds.Label | None
    split: kinds.Split
    selections: list[kinds.Selection]
    encoding: kinds.Encoding
    model: kinds.Model
    sections: list[kinds.Section]


def load_recipe(name: str) -> Recipe:
    """The recipe that ships under this name, or else the file."""
    folder = files(_PACKAGE) / "recipes"
    shipped = {entry.name.removesuffix(".toml"): entry for entry in folder.iterdir()}
    if name not in shipped and not Path(name).is_file():
        raise PaynopayError(
            f"the recipe {name!r} is neither a file nor one of {', '.join(sorted(shipped))}"
        )
    try:
        source = shipped.get(name, Path(name)).read_text(encoding="utf-8-sig")
        return _parse(Path(name).stem, source)
    except UnicodeDecodeError:
        raise PaynopayError(f"{name} is not UTF-8 text: save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise PaynopayError(f"{name} is not valid TOML: {error}") from None
    except PaynopayError as error:
        raise PaynopayError(f"{name}: {error}") from None


def _parse(name: str, source: str) -> Recipe:
    outline = _validated(_Outline, tomllib.loads(source), "")
    recipe = Recipe(
        name=name,
        source=source,
        title=outline.title,
        attribute=outline.attribute,
        label=None if outline.label is None else _step(kinds.Label, outline.label, "label"),
        split=_step(kinds.Split, outline.split, "split"),
        selections=_steps(kinds.Selection, outline.select, "select"),
        encoding=_step(kinds.Encoding, outline.encoding, "encoding"),
        model=_step(kinds.Model, outline.model, "model"),
        sections=_steps(kinds.Section, outline.section, "section"),
    )
    for section, table in zip(recipe.sections, outline.section, strict=True):
        if not isinstance(recipe.model, section.explains):
            raise PaynopayError(
                f"the section {table['step']} does not suit the model {outline.model['step']}:"
                " remove the section"
            )
    return recipe


def _steps(kind: type, tables: list[dict[str, Any]], place: str) -> list[Any]:
    return [_step(kind, table, f"{place}[{number}]") for number, table in enumerate(tables, 1)]


def _step(kind: type, table: dict[str, Any], place: str) -> Any:
    settings = dict(table)
    name = settings.pop("step", None)
    if name is None:
        raise PaynopayError(f"{place}.step is missing: name the step")
    found = _find(kind, name) if isinstance(name, str) and _STEP_NAME.fullmatch(name) else None
    if found is None:
        raise PaynopayError(
            f"{place}.step is {name!r}, which is no {kind.__name__.lower()} step: choose one from"
            " docs/guides/workbench.md"
        )
    return _validated(found, settings, f"{place}.")


def _find(kind: type, name: str) -> Any:
    path = f"{_PACKAGE}.{'' if '.' in name else 'steps.'}{name.replace('-', '_')}"
    try:
        module = import_module(path)
    except ModuleNotFoundError as error:
        if f"{path}.".startswith(f"{error.name}."):
            return None
        raise PaynopayError(
            f"the step {name} needs {error.name}: pip install 'paynopay[workbench]'"
        ) from None
    own = (one for _, one in inspect.getmembers(module, inspect.isclass) if one.__module__ == path)
    return next((one for one in own if issubclass(one, kind)), None)


def _validated(shape: type[Settings], values: dict[str, Any], prefix: str) -> Settings:
    try:
        return shape.model_validate(values)
    except ValidationError as error:
        faults = []
        for fault in error.errors():
            key = ".".join(map(str, fault["loc"]))
            place, cause = (prefix + key).rstrip("."), fault["msg"].removeprefix("Value error, ")
            if fault["type"] == "extra_forbidden":
                hint = did_you_mean(key, shape.model_fields)
                faults.append(f"{place} is not a setting: correct or remove it.{hint}")
            elif fault["type"] == "missing":
                faults.append(f"{place} is missing: add it")
            else:
                found = f" is {fault['input']!r}" if key else ""
                faults.append(f"{place}{found}: {cause}")
        raise PaynopayError("; ".join(faults)) from None
