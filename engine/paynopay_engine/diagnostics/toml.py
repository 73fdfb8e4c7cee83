"""Reading a TOML file that a person wrote, and giving the line of each mistake in it."""

import re
import tomllib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.diagnostics.mistakes import Mistake, Model, Place, in_plain_words, stated


class DocumentError(Exception):
    """Mistakes in a document, for the `parsed` around it to report."""

    def __init__(self, *mistakes: Mistake) -> None:
        self.mistakes = list(mistakes)


def read_text(path: Traversable) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise PaynopayError(f"{path} is not UTF-8 text: save it again as UTF-8") from None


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
    try:
        yield tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise PaynopayError(_not_toml(source, text, error)) from None
    except DocumentError as error:
        raise PaynopayError(_located(source, text, error.mistakes)) from None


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
    elif re.search(r"=\s*\d+[,% ]+\d*$", line.partition("#")[0].rstrip()):
        hint = " Write numbers like 0.18 or 1_500_00."
    return f"{source}, line {found[2]}: it is not valid TOML: {found[1]}.{hint}\n    {line}"


def _depth(document: Any, place: Place) -> int:
    for depth, part in enumerate(place):
        try:
            document = document[part]
        except (KeyError, IndexError, TypeError):
            return depth
    return len(place)


def _located(source: str | Path, text: str, mistakes: list[Mistake]) -> str:
    """The parser keeps no positions, so a key's line is the first whose prefix holds the key."""
    lines, whole = text.split("\n"), tomllib.loads(text)
    waiting = {at: _depth(whole, place) for at, (place, _) in enumerate(mistakes)}
    numbers, start = {}, 1
    for end in range(1, len(lines) + 1):
        with suppress(tomllib.TOMLDecodeError):  # it ends inside a value
            prefix = tomllib.loads("\n".join(lines[:end]))
            for at in [at for at in waiting if _depth(prefix, mistakes[at][0]) == waiting[at]]:
                numbers[at] = start
                del waiting[at]
            start = end + 1
        if not waiting:
            break
    report = [
        f"{source}{f', line {numbers[at]}' if mistake[0] else ''}: {stated(mistake)}"
        for at, mistake in sorted(enumerate(mistakes), key=lambda one: numbers[one[0]])
    ]
    return "\n".join(report if len(report) == 1 else [f"{len(report)} mistakes", *report])
