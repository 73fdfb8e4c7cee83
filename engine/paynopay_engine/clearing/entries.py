"""What a clearing file holds, whatever its scheme."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import date, datetime
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple, Protocol

from msgspec import Struct

from paynopay_contracts.errors import PaynopayError

# Only a debit is a request. The bank must post a return or a reversal, and a prenote moves nothing.
Kind = Literal["debit", "credit", "return", "reversal", "prenote", "no_money"]


class Entry(Struct, gc=False):
    number: int  # its place in the file, from 1
    reference: str  # the scheme's: a trace number, or a transaction's id
    account_id: str
    kind: Kind
    amount_minor: int  # a credit is positive
    currency: str
    presentment: int
    originator_id: str
    originator_name: str
    description: str
    day: int = 0  # on which it settles, where the scheme has credits for that to matter to


class Heading(NamedTuple):
    file_id: str  # what tells it from the sender's other files
    created: date
    settles: date  # the earliest day on which an entry does


class Returned(NamedTuple):
    number: int  # of the entry
    code: str


class ClearingFile(Protocol):
    """One scheme's reader and writer. `heading` is known once the entries have been read."""

    item_type: str
    unknown_account_code: str
    heading: Heading

    def entries(self) -> Iterator[Entry]:
        """Yield each entry. Raises BadFileError, at the very end if the totals do not agree."""

    def code_for(self, return_code: str) -> str | None:
        """Give a policy's code as the scheme writes it, or None if it has no such code."""

    def write_returns(
        self,
        file: BinaryIO,
        returns: Iterable[Returned],
        count: int,
        total_minor: int,
        at: datetime,
    ) -> None:
        """Write the returns file, reading this one again. The returns come in its order."""


class BadFileError(PaynopayError):
    def __init__(self, path: Path, place: str, fault: str) -> None:
        super().__init__(f"{path}{', ' * bool(place)}{place}: {fault}. Nothing was decided.")


# Reasons that both schemes have, so that one policy serves both.
NACHA_OF_ISO: Mapping[str, str] = {
    "AM04": "R01",  # insufficient funds
    "AC04": "R02",  # account closed
    "AC01": "R03",  # no such account
    "MS02": "R08",  # stopped by the customer
    "MD01": "R10",  # not authorised
    "MD07": "R15",  # holder deceased
    "AC06": "R16",  # account frozen
    "AG01": "R20",  # not a transaction account
}
