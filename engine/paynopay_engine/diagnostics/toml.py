"""Reading a TOML file that a person wrote, and giving the line of each mistake in it."""

import io
import re
import tomllib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.diagnostics.limits import (
    MAX_MISTAKES,
    MAX_TOML_BYTES,
    read_bytes,
    toml_statements,
)
from paynopay_engine.diagnostics.mistakes import (
    Mistake,
    Model,
    Place,
    in_plain_words,
    shortened,
    stated,
)


class DocumentError(Exception):
    """Mistakes in a document, for the `parsed` around it to report."""

    def __init__(self, *mistakes: Mistake) -> None:
        self.mistakes = list(mistakes)


def read_text(path: Traversable) -> str:
    return as_text(read_bytes(path, MAX_TOML_BYTES), path)


def as_text(content: bytes, source: object) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig").read()
    except UnicodeDecodeError:
        raise PaynopayError(f"{source} is not UTF-8 text: save it again as UTF-8") from None


def read_preset_or_file(what: str, name: str, folder: Traversable) -> str:
    """Read the preset of this name in `folder`, or else the file."""
    presets = {entry.name.removesuffix(".toml"): entry for entry in folder.iterdir()}
    if name not in presets and (Path(name).is_dir() or not Path(name).exists()):
        raise PaynopayError(
            f"the {what} {name!r} is neither a file nor a preset ({', '.join(sorted(presets))})"
        )
    return read_text(presets.get(name, Path(name)))


@contextmanager
def parsed(text: str, source: str | Path) -> Iterator[dict[str, object]]:
    """Give the block the document, and turn its `DocumentError` into a message with lines."""
    statements = list(toml_statements(text, source))
    try:
        yield tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise PaynopayError(shortened(_not_toml(source, text, error))) from None
    except DocumentError as error:
        raise PaynopayError(_located(source, _lines(statements), error.mistakes)) from None


def validated(
    model: type[Model],
    table: Mapping[str, object],
    *,
    within: Place = (),
    unsuggested: Collection[str] = (),
    context: object = None,
) -> Model:
    """Validate a table, or raise `DocumentError`. The model's validators get `context`."""
    try:
        return model.model_validate(table, context=context)
    except ValidationError as error:
        mistakes = in_plain_words(error, model, within=within, unsuggested=unsuggested)
        raise DocumentError(*mistakes) from None


def _not_toml(source: str | Path, text: str, error: tomllib.TOMLDecodeError) -> str:
    found = re.fullmatch(r"(.*) \(at line (\d+), column \d+\)", str(error))
    if not found:
        return f"{source}: it is not valid TOML: {error}"
    line, hint = text.split("\n")[int(found[2]) - 1].strip(), ""
    if re.search("[\u201c\u201d\u2018\u2019]", line):
        hint = " Use straight quotes."
    elif "\xa0" in text.split("\n")[int(found[2]) - 1]:
        hint = " It holds a no-break space: type an ordinary one."
    elif re.search(r"=\s*+\d++[,% ]++\d*+$", line.partition("#")[0].rstrip()):
        hint = " Write numbers like 0.18 or 1_500_00."
    return f"{source}, line {found[2]}: it is not valid TOML: {found[1]}.{hint}\n    {line}"


def _lines(statements: list[tuple[int, str]]) -> dict[Place, int]:
    """Say where each table and key begins. The parser keeps no positions, so each is read alone."""
    lines: dict[Place, int] = {(): 1}
    last: dict[Place, int] = {}  # the position of each [[array]]'s latest table
    table: Place = ()
    for line, statement in statements:
        part: Any = tomllib.loads(statement)
        if not statement.lstrip().startswith("["):
            lines |= {place: line for place in _places(part, table) if place not in lines}
            continue
        table = ()
        while isinstance(part, dict) and part:
            ((key, part),) = part.items()
            lines.setdefault(table := (*table, key), line)
            if isinstance(part, list):
                last[table] = last.get(table, -1) + 1
            if table in last:
                lines.setdefault(table := (*table, last[table]), line)
    return lines


def _places(value: object, within: Place) -> Iterator[Place]:
    yield within
    for key, inner in value.items() if isinstance(value, dict) else ():
        yield from _places(inner, (*within, key))


def _located(source: str | Path, lines: dict[Place, int], mistakes: list[Mistake]) -> str:
    def line_of(place: Place) -> int:
        return lines[place] if place in lines else line_of(place[:-1])

    report = [
        f"{source}{f', line {line_of(mistake[0])}' if mistake[0] else ''}: {stated(mistake)}"
        for mistake in sorted(mistakes, key=lambda one: line_of(one[0]))[:MAX_MISTAKES]
    ]
    count = f"over {MAX_MISTAKES}" if len(mistakes) > MAX_MISTAKES else len(mistakes)
    return "\n".join(report if len(report) == 1 else [f"{count} mistakes", *report])
