from hypothesis import given
from hypothesis import strategies as st

from paynopay_engine.core.recent_ids import RecentIds

IDS = ["1", "11", "100", "105", "ÿ", "þ", "a\x00", "a"]


@given(st.lists(st.sampled_from(IDS) | st.integers(1, 4), max_size=40))
def test_an_id_is_known_exactly_until_its_day_leaves_the_window(steps):
    ids, plainly, day = RecentIds(), {}, 100
    for step in steps:
        if isinstance(step, int):
            ids.close_day(day, day + step - 3)
            day += step
            plainly = {key: seen for key, seen in plainly.items() if seen >= day - 3}
        elif step not in ids:
            ids.add(step)
            plainly[step] = day
        assert {key for key in IDS if key in ids} == set(plainly)
        assert ids.count == len(plainly)
