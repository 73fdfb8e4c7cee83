"""Saved rows: a log's parts, kept in a folder so that the next experiment need not read the log.

They hold features as one release worked them out, so only that release takes them.
"""

from dataclasses import dataclass, fields
from pathlib import Path
from shutil import copytree

import msgspec

from paynopay_contracts.errors import PaynopayError
from paynopay_engine import VERSION
from paynopay_training.items.crew import Crew
from paynopay_training.items.erasures import Terms
from paynopay_training.items.past import Past, Totals
from paynopay_training.items.table import Part

# Tools that read a folder of Parquet pass over names that begin so.
SAVED_FILE, _PARTS = "_saved_rows.json", "_parts"

_AGAIN = "Save them again with `paynopay rows LOG -o FOLDER`"


class _Release(msgspec.Struct):
    release: str


class _Manifest(_Release):
    time_zone: str
    currencies: list[str]  # that were allowed
    totals: Totals
    draws: list[tuple[int, int]]  # by part


@dataclass(frozen=True)
class SavedRows:
    folder: Path
    manifest: _Manifest

    @property
    def totals(self) -> Totals:
        return self.manifest.totals

    def opened(self, terms: Terms, crew: Crew) -> Past:
        """Raises PaynopayError unless the log would give the same under these terms."""
        saved, zone, allowed = self.manifest, terms.calendar.zone.key, set(terms.currencies)
        if zone != saved.time_zone:
            raise PaynopayError(
                f"the rows in {self.folder} count days in {saved.time_zone}, and the policy in"
                f" {zone}. {_AGAIN}, with this --policy"
            )
        left_some_out = self.totals.rejects.causes["currency"]
        if set(self.totals.currencies) - allowed or (
            left_some_out and allowed - set(saved.currencies)
        ):
            raise PaynopayError(
                f"the rows in {self.folder} were saved for other currencies than these. Give the"
                " --policy that they were saved with, or save them again with this one"
            )
        parts = {
            Part(self.folder.absolute() / _PARTS / str(number)): range(*draws)
            for number, draws in enumerate(saved.draws)
        }
        if not all(part.is_whole for part in parts):
            raise PaynopayError(f"{self.folder / _PARTS} lacks some of its files. {_AGAIN}")
        return Past(**vars(self.totals), crew=crew, parts=parts)


def saved_rows_at(path: Path) -> SavedRows | None:
    if not (path / SAVED_FILE).is_file():
        return None
    text = (path / SAVED_FILE).read_bytes()
    try:
        if (release := msgspec.json.decode(text, type=_Release).release) != VERSION:
            raise PaynopayError(
                f"the rows in {path} are from paynopay {release}, and this is {VERSION}. {_AGAIN}"
            )
        return SavedRows(path, msgspec.json.decode(text, type=_Manifest, dec_hook=_counter))
    except msgspec.DecodeError as error:
        raise PaynopayError(f"{path / SAVED_FILE} is damaged ({error}). {_AGAIN}") from None


def save(past: Past, terms: Terms, folder: Path) -> None:
    """Keep all of a log's parts, which must have the features of covered requests too."""
    for number, part in enumerate(past.parts):
        copytree(part.folder, folder / _PARTS / str(number))
    totals = Totals(*(getattr(past, field.name) for field in fields(Totals)))
    draws = [(own.start, own.stop) for own in past.parts.values()]
    manifest = _Manifest(VERSION, terms.calendar.zone.key, sorted(terms.currencies), totals, draws)
    (folder / SAVED_FILE).write_bytes(msgspec.json.encode(manifest))


def _counter(kind: type, counts: object) -> object:
    return kind(counts)
