"""What returned items would have done if paid. Only a synthetic bank can know."""

from pathlib import Path

import msgspec

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.logfile import read_lines


class Truth(msgspec.Struct, frozen=True, kw_only=True):
    account_id: str
    item_id: str
    presentment: int
    # Null when the item's window passes the end of the log.
    cured: bool | None
    synthetic: bool = True


def truth_path(log: Path) -> Path:
    """`bank.truth.jsonl`, for both `bank.jsonl` and `bank.jsonl.gz`."""
    plain = log.with_suffix("") if log.suffix.lower() == ".gz" else log
    return plain.with_name(f"{plain.stem}.truth.jsonl")


def read_truth(path: Path) -> dict[tuple[str, str, int], bool | None]:
    """Whether each (account_id, item_id, presentment) in a truth file would have cured."""
    decode, cured = msgspec.json.Decoder(Truth).decode, {}
    for number, line in read_lines(path, f"Reading {path.name}"):
        try:
            truth = decode(line)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise PaynopayError(
                f"{path}, line {number}: {error}. Give the .truth.jsonl file that `simulate` wrote"
            ) from None
        cured[truth.account_id, truth.item_id, truth.presentment] = truth.cured
    return cured
