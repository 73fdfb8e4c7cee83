"""The messages of the halts topic. It is apart from the events, so that none waits behind them."""

import msgspec

from paynopay_contracts.events import Approvers, Signed


class Halt(Signed, tag="halt", kw_only=True):
    """Pay nothing into overdraft, unless the bank forces it."""


class Resume(Signed, tag="resume", kw_only=True):
    """End a halt."""


HaltsMessage = Halt | Resume | Approvers
parse_halts_message = msgspec.json.Decoder(HaltsMessage).decode
