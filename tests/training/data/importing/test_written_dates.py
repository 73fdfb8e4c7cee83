"""Dates as databases and spreadsheets export them."""

import pytest

from paynopay_contracts.errors import PaynopayError

HEADER = "account,date,text,amount,balance\n"


@pytest.mark.parametrize(
    ("written", "table", "time"),
    [
        ("2024-04-01T00:00:00Z", "", "2024-04-01T12:00"),
        ("2024-04-01 00:00:00+00:00", "", "2024-04-01T12:00"),
        ("01/04/2024 00:00 +0000", 'date_format = "%d/%m/%Y %H:%M %z"', "2024-04-01T12:00"),
        ("202404010930", 'date_format = "%Y%m%d%H%M"', "2024-04-01T09:30"),
        ("2024-04-01T00:00:01Z", "", "2024-03-31T21:00"),
        ("45383", "", "2024-04-01T12:00"),
        ("45383.75", 'date_format = "%d/%m/%Y"', "2024-04-01T18:00"),
    ],
)
def test_a_date_keeps_its_day_west_of_greenwich(imported, written, table, time):
    settings = f'time_zone = "America/Sao_Paulo"\n[table]\n{table}'
    (event,) = imported(f"{HEADER}A,{written},,1,1", settings).events
    assert event.time.isoformat().startswith(time)


@pytest.mark.parametrize(
    ("zone", "table", "times"),
    [
        ("America/Sao_Paulo", "", ["11-03T07:30", "11-04T01:00", "11-05T00:00"]),  # clocks go on
        ("America/Lima", '"%FT%T%z"', ["11-03T05:30", "11-04T00:00", "11-05T00:00"]),
        ("Europe/Berlin", "", ["11-03T11:30", "11-04T01:00", "11-05T01:00"]),
    ],
)
def test_dates_among_real_times_keep_their_day(imported, zone, table, times):
    written = ["03T10:30:00", "04T00:00:00", "05T00:00:00"]
    rows = [f"A,2018-11-{time}+00:00,,1,{n}\n" for n, time in enumerate(written)]
    settings = f'time_zone = "{zone}"\n' + (table and f"table.date_format = {table}")
    events = imported(HEADER + "".join(rows), settings).events
    assert [f"{event.time:%m-%dT%H:%M}" for event in events] == times


@pytest.mark.parametrize(("midnights", "others"), [(1, 2), (2, 1500)])
def test_a_time_that_is_midnight_by_chance_stays_a_time(imported, midnights, others):
    times = ["00:00:00"] * midnights + ["00:30:00"] * others
    rows = [f"A{n},2024-04-01T{time}Z,,1,1\n" for n, time in enumerate(times)]
    events = imported(HEADER + "".join(rows), 'time_zone = "America/Lima"').events
    assert {f"{event.time:%d %H}" for event in events} == {"31 19"}


def test_a_date_that_lost_its_leading_zero_is_no_serial(imported):
    with pytest.raises(PaynopayError, match=r"line 2.*'40324' is not a date"):
        imported(f"{HEADER}A,40324,,1,1\nA,130324,,1,2", 'table.date_format = "%d%m%y"')
