import pytest

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.core import engine
from paynopay_engine.stream.embedded import Embedded
from paynopay_engine.stream.log import messages_of
from paynopay_engine.stream.publishing import publish_lines
from tests.bank import line, request, rules_only


def publish(embedded, *items):
    publish_lines([line(request(item, 5, 9)) for item in items], embedded.log)


@pytest.fixture
def served():
    embedded = Embedded(rules_only(), partitions=1)
    publish(embedded, "a", "b", "c")
    embedded.drain()
    return embedded


def untouched(served):
    log = served.log
    return (log.committed(0), log.open, len(list(messages_of(log, "decisions")))) == (3, set(), 3)


def test_the_groups_offset_never_goes_back(served):
    served.worker.commit({0: 3})
    with pytest.raises(PaynopayError, match="partition 0: going back from offset 3 to 2"):
        served.worker.commit({0: 2})
    assert untouched(served)


@pytest.mark.parametrize("new_items", [(), ("d",)])
def test_a_worker_stops_rather_than_take_an_event_that_is_delivered_again(served, new_items):
    publish(served, *new_items)
    served.worker._consumer.follow({0: 2})
    with pytest.raises(PaynopayError, match="would decide items twice"):
        served.worker.step()
    assert untouched(served)


def test_the_offsets_are_on_their_way_before_the_batch_is_decided(served, monkeypatch):
    seen = []

    def deciding(*arguments, second_pass=engine.second_pass):
        seen.append(served.log.committed(0))
        return second_pass(*arguments)

    monkeypatch.setattr(engine, "second_pass", deciding)
    publish(served, "d")
    served.drain()
    assert (seen, served.log.committed(0)) == (["pending"], 4)
