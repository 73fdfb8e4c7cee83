"""How far each topic of postings, and each partition, runs behind the ledger."""

from itertools import chain
from math import inf

from paynopay_engine.servers.source_messages import NewestPosting, Place

# A delay varies from one posting to the next.
_MARGIN = 2
# A partition's delay counts until it has been quiet for this long. Its topic's then stands, unless
# that is too long to wait for: such a topic has sent a batch, and is done.
_QUIET_SECONDS = 60


class FeedDelays:
    def __init__(self, max_wait_seconds: float) -> None:
        self._max_wait_seconds = max_wait_seconds
        self.of_partitions: dict[Place, NewestPosting] = {}
        self._of_topics: dict[str, NewestPosting] = {}

    def note(self, place: Place, posting: NewestPosting) -> None:
        if posting >= self.of_partitions.get(place, posting):
            self.of_partitions[place] = posting
            if posting >= self._of_topics.get(place[0], posting):
                self._of_topics[place[0]] = posting

    def written_by(self, time: float, now: float) -> float:
        """Estimate when the topics will have every posting from before this time."""
        busy = (one for one in self.of_partitions.values() if now - one[1] <= _QUIET_SECONDS)
        prompt = (
            one for one in self._of_topics.values() if one[1] - one[0] <= self._max_wait_seconds
        )
        estimates = (
            min(time + _MARGIN * (written_at - newest), written_at if newest > time else inf)
            for newest, written_at in chain(busy, prompt)
        )
        return max(estimates, default=0)
