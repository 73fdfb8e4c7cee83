"""What a platform asks without signing in. Neither answer holds anything of a customer or user."""

from collections.abc import Iterator
from dataclasses import dataclass

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import GaugeMetricFamily

from paynopay_engine.console.follower import Follower
from paynopay_engine.console.lookups import count_open_reviews
from paynopay_engine.console.web.site import TheSite

router = APIRouter()


@router.get("/healthz")
def health(site: TheSite) -> Response:
    """Stay healthy in an outage: a restart would mend nothing, and look-ups still work."""
    with site.follower.index.snapshot() as db:
        count_open_reviews(db)
    return PlainTextResponse("out of date\n" if site.follower.out_of_date else "ok\n")


@router.get("/metrics")
def metrics(site: TheSite) -> Response:
    text = generate_latest(_Gauges(site.follower)) + generate_latest(site.counters.registry)
    return Response(text, media_type=CONTENT_TYPE_LATEST)


@dataclass
class _Gauges:
    follower: Follower

    def collect(self) -> Iterator[GaugeMetricFamily]:
        follower = self.follower
        with follower.index.snapshot() as db:
            waiting = count_open_reviews(db)
        current = not (follower.out_of_date or follower.catching_up)
        for name, meaning, value in (
            ("up_to_date", "1 while the index follows the topics and has caught up", current),
            ("as_of_timestamp_seconds", "When it last had", follower.as_of or 0),
            ("lag_events", "Events that workers have judged and the index lacks", follower.behind),
            ("workers_down", "1 while pages say that nothing is decided", follower.workers_down),
            ("open_reviews", "Reviews in the queue", waiting),
            ("unreadable_outputs", "Decisions and rejects left out", follower.unreadable),
        ):
            yield GaugeMetricFamily(f"paynopay_console_{name}", meaning, value)
