"""What a worker tells the HTTP API about an item, in reply to a repeated request or an inquiry."""

from typing import Literal

import msgspec
from msgspec import Struct

from paynopay_contracts.limits import AccountLimit

ItemOutcome = Literal["posted", "returned", "cancelled"]


class Reply(Struct, kw_only=True, gc=False):
    """It points to a decision: for a repeat the item's first, and for an inquiry its latest."""

    format_version: Literal[1] = 1
    source_partition: int
    source_offset: int
    decided: bool
    # The decision's own `source_offset`. It is None for one from before accounts kept that.
    decided_at: int | None = None
    outcome: ItemOutcome | None = None  # for an inquiry, once the bank has settled the item
    limit: AccountLimit | None = None  # for one that names no item, if the account has a balance


parse_reply = msgspec.json.Decoder(Reply).decode
