"""A limit matrix, and a policy that needs no model."""

import pytest

from paynopay_contracts.errors import PaynopayError
from tests.bank import request, rules_only, run, told_the_chance, verdicts

TOP = 'currency = "EUR"\notherwise = "pay"\n'
BY = 'score = "attributes.score", kind = "attributes.kind"'
CELLS = [
    'id = "low", score = { below = 500 }, limit_minor = 0',
    'id = "staff", score = { from = 500 }, kind = ["staff", "12"], limit_minor = 900',
    'id = "fair", score = { from = 500, below = 700.5 }, kind = "*", limit_minor = 100',
    'id = "good", score = { from = 700.5 }, kind = "*", limit_minor = "attributes.income / 2.0"',
]


def policy(cells=CELLS, by=BY):
    rows = "".join(f"  {{ {cell} }},\n" for cell in cells)
    matrix = f"[limits.matrix]\nby = {{ {by} }}\ncells = [\n{rows}]\n"
    return f"{TOP}[limits]\nif_unknown_minor = 1\n{matrix}"


def decided(text, amount=10_000, **attributes):
    return run([request("a", amount, 0, attributes=attributes)], text).decisions[0]


@pytest.mark.parametrize(
    ("attributes", "cell", "limit"),
    [
        ({"score": 499.9}, "low", 0),
        ({"score": 500, "kind": "retail"}, "fair", 100),
        ({"score": 500, "kind": 12}, "staff", 900),
        ({"score": 800, "kind": "staff"}, "staff", 900),
        ({"score": 700.5, "kind": "*", "income": 600}, "good", 300),
        ({"score": 700.5, "kind": "retail"}, "good", 1),
        ({"kind": "retail"}, None, 1),
    ],
)
def test_a_decision_names_its_cell_and_keeps_to_its_limit(attributes, cell, limit):
    over = decided(policy(), limit + 1, **attributes)
    assert (over.decided_by, over.limit_cell or None) == ("limit", cell)
    assert ("could not be worked out" in over.reasons[-1]) == (limit == 1)
    if limit:
        within = decided(policy(), limit, **attributes)
        assert (within.action, within.decided_by, within.fallback_cause) == ("pay", "policy", None)


def test_a_grid_of_the_largest_size_finds_every_cell():
    def band(at, last):
        ends = [f"from = {at}"] * (at > 0) + [f"below = {at + 1}"] * (at < last)
        return f"{{ {', '.join(ends)} }}"

    grid = [(a, b) for a in range(20) for b in range(10)]
    cells = [
        f'id = "{a} {b}", a = {band(a, 19)}, b = {band(b, 9)}, limit_minor = 0' for a, b in grid
    ]
    text = policy(cells, 'a = "attributes.a", b = "features.presentment"')
    items = [request(f"{a} {b}", 5, 0, presentment=b, attributes={"a": a}) for a, b in grid if b]
    assert [one.limit_cell for one in run(items, text).decisions] == [i["item_id"] for i in items]


def test_a_code_is_read_alike_as_a_number_and_as_text():
    cells = [f'id = "{one}", a = "{one}", limit_minor = 0' for one in ("12", "gold", "zinc", "*")]
    text = policy(cells, 'a = "attributes.a"')
    found = [decided(text, a=code).limit_cell for code in (12, "12", 13, "13", "gold")]
    assert found == ["12", "12", "*", "*", "gold"]


def test_a_flag_has_two_values():
    cells = ['id = "y", a = true, limit_minor = 1', 'id = "n", a = false, limit_minor = 0']
    text = policy(cells, 'a = "attributes.a"')
    assert [decided(text, a=flag).limit_cell for flag in (True, "false", 0)] == ["y", "n", "n"]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("below = 700.5", "below = 650", "gap: no cell holds score from 650 below 700.5 and kind"),
        ("below = 700.5", "below = 750", "overlap: the cells 'fair' and 'good' each hold score"),
        ("{ below = 500 }", "{ from = 0, below = 500 }", "gap: no cell holds score below 0"),
        ('"*", limit_minor = 100', '"x", limit_minor = 100', "any other value"),
        ("below = 700.5", "below = 500", "holds no value"),
        ('"low", score', '"low", scor', "no such axis. Did you mean"),
        ('"fair"', '"low"', "earlier cell has the id"),
        ("{ below = 500 }", '"low"', "do not read it alike"),
        ("attributes.score", "features.scores", "is not a feature"),
        ("attributes.score", "score + 1", "write `features.NAME`"),
        ("if_unknown_minor", "max_overdraft_minor", "not both"),
    ],
)
def test_mistakes_are_found_on_loading(old, new, cause):
    with pytest.raises(PaynopayError, match=cause):
        rules_only(policy().replace(old, new))


def test_a_scope_may_put_a_number_in_a_matrixs_place():
    text = policy() + '[[scope]]\nid = "s"\nsegment = "rich"\nlimits.max_overdraft_minor = 10_000'
    assert decided(text, score=1, segment="rich").action == "pay"
    assert decided(text, score=1, segment="poor").limit_cell == "low"


def test_otherwise_outranks_the_model_and_a_failed_rule_still_falls_back(tmp_path):
    rule = '[[rule]]\nid = "r"\nwhen = "attributes.x > 1.0"\naction = "return"'
    items = request("a", 5, 0, attributes={"x": 0, "odds": -9}), request("b", 5, 0)
    found = run(items, told_the_chance(tmp_path, TOP + rule))
    assert verdicts(found) == [("pay", "policy"), ("return", "fallback")]
