"""Pages through the charges topic, for a bank that does not read Kafka."""

from hashlib import sha256

from paynopay_contracts.api import STATUSES, ChargesPage
from paynopay_contracts.charges import Charge, parse_charge
from paynopay_engine.api.reading import RefusedError
from paynopay_engine.servers.gateway import Gateway
from paynopay_engine.servers.join import parse_output

_PAGE_OFFSETS = 1_000


def charges_after(gateway: Gateway, cursor: str, deadline: float) -> ChargesPage:
    """Blocks, and raises LogError, or TimeoutError at the monotonic deadline.

    A cursor is a mark of the topic, and then an offset for each partition, with hyphens between.
    """
    log = gateway.log
    mark = sha256(log.identity().topics.get("charges", "").encode()).hexdigest()[:8]
    spans = [log.span("charges", number) for number in range(log.partitions)]
    starts = _offsets(cursor, mark, spans) if cursor else [span.start for span in spans]
    unread = [range(start, span.stop) for start, span in zip(starts, spans, strict=True)]
    share = -(-_PAGE_OFFSETS // max(1, sum(map(bool, unread))))
    charges = list[Charge]()
    for number, span in enumerate(unread):
        messages = gateway.fetch("charges", number, span[:share], deadline) if span else []
        charges += (parse_output(parse_charge, "charges", number, one) for one in messages)
    ends = (str(span[:share].stop) for span in unread)
    return ChargesPage(charges, "-".join([mark, *ends]), any(span[share:] for span in unread))


def _offsets(cursor: str, mark: str, spans: list[range]) -> list[int]:
    given, *words = cursor.split("-")
    offsets = [int(word) for word in words if word.isdecimal() and len(word) < 20]
    fits = given == mark and len(offsets) == len(words) == len(spans)
    if not fits or any(at > span.stop for at, span in zip(offsets, spans, strict=True)):
        raise RefusedError("invalid", "`after` is no `next` of these topics. After a move, omit it")
    if any(at < span.start for at, span in zip(offsets, spans, strict=True)):
        raise RefusedError("charges_gone", STATUSES["charges_gone"][1])
    return offsets
