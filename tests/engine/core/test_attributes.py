import pytest

from paynopay_contracts.manifest import Feature
from paynopay_engine.core import PartitionState
from tests.bank import POLICY, causes, posting, request, run, update, verdicts, with_model


def returning(when):
    return f"{POLICY}[[rule]]\nid = 'r'\naction = 'return'\nwhen = '''{when}'''\n"


def matches(when, **attributes):
    """True, False, or why the rule could not be applied."""
    (decision,) = run([request("a", 10, 0, attributes=attributes)], returning(when)).decisions
    if decision.fallback_cause == "rule_fault":
        return decision.reasons[-1].removeprefix("Rule r could not be applied: ")
    return decision.decided_by == "r"


@pytest.mark.parametrize(
    ("before", "own", "frozen"),
    [
        ([update(-1, frozen=True), update(0, segment="firm")], None, True),
        ([update(0.5, frozen=True)], None, False),
        ([update(-2, frozen=True), update(-1, frozen=None)], None, False),
        ([update(-1, frozen=None), update(-2, frozen=True)], None, False),
        ([update(-1, frozen=True), update(0.5, frozen=None)], None, True),
        ([update(-2, frozen=True), update(-1, frozen=None), update(1, frozen=None)], None, False),
        ([update(day, frozen=True) for day in range(-1, 6)], None, True),
        ([], {"frozen": True}, True),
        ([request("z", 1, 0, attributes={"frozen": True})], None, False),
    ],
)
def test_attributes_merge_and_hold_from_their_own_time(before, own, frozen):
    outcome = run(
        [*before, request("a", 10, 0, attributes=own)], returning("has(attributes.frozen)")
    )
    assert (verdicts(outcome)[-1] == ("return", "r")) == frozen


def test_today_s_attributes_may_be_sent_before_a_year_of_history():
    assert not run([update(segment="firm"), posting("p", 1, 1, day=-365)]).rejects


@pytest.mark.parametrize(
    "when",
    [
        "has(attributes.x) && attributes.x == true",
        "attributes.x",
        "!(!attributes.x)",
        "false != attributes . x",
        'attributes["x"] == true',
        "attributes.x ? amount_minor > 0 : false",
        'attributes.x in [true] && "attributes.x" != ""',
        "attributes.x != null && attributes.x == true",
        "true in [attributes.x, attributes.x]",
        "[attributes.x].exists(one, one == true)",
    ],
)
def test_a_flag_is_read_as_banks_write_it(when):
    for value in (True, 1, 1.0, "1", "Y", "y", "yes", "true", "TRUE ", "T", "on"):
        assert matches(when, x=value) is True, value
    for value in (False, 0, "0", "N", "No", "false", "F", "off"):
        assert matches(when, x=value) is False, value
    assert matches(when, x="maybe") == "x is text that cannot be read as true or false."
    assert matches(when, x=2) == "x is a number that cannot be read as true or false."


@pytest.mark.parametrize(
    ("when", "attributes", "result"),
    [
        ("attributes.x == 5", {"x": 5}, True),
        ("attributes.x == 5", {"x": "5"}, "x is text that cannot be read as a number."),
        ("attributes.x != 5.0", {"x": True}, "x is true or false that cannot be read as a number."),
        ('attributes.x == "12"', {"x": 12}, "x is a number that cannot be read as text."),
        ('attributes.x in ["Y", "N"]', {"x": "Y"}, True),
        ('attributes.x in ["Y", "N"]', {"x": 1}, "x is a number that cannot be read as text."),
        ("attributes.x == attributes.y", {"x": 1, "y": 1.0}, True),
        ("attributes.x == attributes.y", {"x": 1, "y": "1"}, "x and y are not of one type."),
        (
            "attributes.x == 5 || attributes.x == 7.5",
            {"x": "5"},
            "x is text that cannot be read as a number.",
        ),
        ("attributes.x == true", {}, "x is not known."),
        # The mismatch is not needed, or the author has allowed for it.
        ("amount_minor > 99 && attributes.x == 5", {"x": "5"}, False),
        ('attributes.x == true || attributes.x == "J"', {"x": "J"}, True),
        ('attributes.x == true || attributes.x == "J"', {"x": False}, False),
        ('attributes.x == true || attributes.x == "J"', {"x": "Y"}, True),
        ('attributes.x == true || attributes.x == "J"', {"x": 0}, False),
        ('attributes.x in [true, "J"]', {"x": 1}, True),
        ('attributes.x in [true, "J"]', {"x": "J"}, True),
        ('attributes.x in ["true", 1]', {"x": "true"}, True),
        ("double(attributes.x) > 4.0", {"x": "5"}, True),
    ],
)
def test_any_other_mismatch_of_types_is_a_rule_fault(when, attributes, result):
    assert matches(when, **attributes) == result


@pytest.mark.parametrize(
    "when",
    [
        '{"direct_debit": 1, item_type: 2}[item_type] > 0',
        "{10: 1, amount_minor: 2}[10] > 0",
        "".join(f"[0,1,2,3,4,5,6,7,8,9].all({name}, " for name in "abcde")
        + "amount_minor > 0)))))",
    ],
)
def test_whatever_cel_raises_is_a_rule_fault(when):
    assert isinstance(matches(when), str)


@pytest.mark.parametrize(
    ("opted", "student", "fees", "faults"),
    [("Y", "N", 7, 0), (1, 0, 7, 0), ("N", 0, 0, 0), ("Y", "true", 0, 0), ("?", 0, 0, 1)],
)
def test_opt_ins_and_waivers_read_flags_alike(opted, student, fees, faults):
    policy = POLICY + (
        '[[fee]]\nid = "f"\non = "pay"\namount_minor = 7\nneeds_opt_in = "opted"\n'
        '[[rule]]\nid = "w"\naction = "waive"\nwhen = "attributes.student == true"\n'
    )
    outcome = run([update(opted=opted, student=student), request("a", 10, 0)], policy)
    (decision,), (kind,) = outcome.decisions, outcome.labels
    assert (decision.total_fees_minor, kind.rule_fault) == (fees, faults)
    assert sum("opted is neither true nor false" in text for text in decision.reasons) == faults


def test_removed_attributes_make_room_and_leave_the_stored_account():
    state, events = PartitionState(), []
    for turn in range(4):
        names = [f"{turn}-{number}" for number in range(900)]
        events += [
            update(turn, **dict.fromkeys(names, "secret")),
            update(turn, **dict.fromkeys(names)),
        ]
    assert causes(run([*events, update(2.5, **{"3-0": "late secret"})], state=state)) == []
    assert b"secret" not in state.stored(state.accounts)["A"]
    assert len(state.attributes["A"]) == 1_000
    run([posting("p", 1, 1, 39)], state=state)
    assert state.attributes == {}


def test_a_removal_that_is_dated_ahead_takes_nothing_away_before_its_time():
    tonight, noon = "2026-09-01T23:00:00Z", "2026-09-01T12:00:00Z"
    events = [update(blocked="Y"), update(tonight, blocked=None), request("a", 10, 0, noon)]
    assert verdicts(run(events, returning("attributes.blocked"))) == [("return", "r")]


@pytest.mark.parametrize(
    ("before", "own", "seen"),
    [
        ([update(-90, score=9)], None, True),
        ([update(-91, score=9)], None, False),
        ([update(-1_000, score=9), update(-5, score=9)], None, True),
        ([update(-1_000, score=1)], {"score": 9}, True),
    ],
)
def test_an_attribute_past_its_longest_age_is_seen_by_no_rule_or_model(tmp_path, before, own, seen):
    policy = "min_history_days = 0\n" + returning("has(attributes.score)")
    policy += "[attribute_max_age_days]\nscore = 90\n"
    bundle = with_model(tmp_path, policy, {Feature(source="attribute", key="score"): 1.0})
    (decision,) = run([*before, request("a", 10, 0, attributes=own)], bundle).decisions
    assert (decision.decided_by == "r") == seen
    assert decision.feature_values()["attributes.score"] == (9 if seen else None)
