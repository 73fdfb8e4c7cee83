"""Policies and bundles that are too large or too deep are refused, by the name of the limit."""

import tomllib
from hashlib import sha256

import pytest

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.bundle.files import load_bundle, load_rules_only
from paynopay_engine.bundle.policy_file import parse_policy
from tests.bank import POLICY, paynopay, with_model


def rule(when, name="a"):
    return f"[[rule]]\nid = '{name}'\naction = 'pay'\nwhen = '{when}'\n"


def reading(count):
    return " || ".join(f"attributes.a == {number}" for number in range(count))


def refusal(text):
    with pytest.raises(PaynopayError) as raised:
        parse_policy(POLICY + text, "p.toml")
    return str(raised.value)


DEEP = "line 3: it is nested deeper than the limit of 32 levels"
DEEP_RULE = "line 6: rule.when: it is nested deeper than the limit of 32 levels"
TOO_MUCH = {
    "arrays": ("x = " + "[" * 5_000 + "]" * 5_000, DEEP),
    "unclosed arrays": ("x = " + "[" * 5_000, DEEP),
    "inline tables": ("x = " + "{a = " * 5_000 + "1" + "}" * 5_000, DEEP),
    "dotted key": ("a." * 3_000 + "a = 1", DEEP),
    "quoted dotted key": ('"a" . ' * 3_000 + "a = 1", DEEP),
    "dotted table": ("[" + "a." * 3_000 + "a]", DEEP),
    "dots in inline tables": ("fee = " + ("{" + "a." * 30 + "a = ") * 30 + "1" + "}" * 30, DEEP),
    "after a string": ('x = ["""\\""""", ' + "[" * 5_000, DEEP),
    "bytes": ("# é\n" * 250_000, "larger than the limit of 1 MiB"),
    "values": ("rule = [" + "{}," * 110_000 + "]", "more than the limit of 100,000 values"),
    "digits": ("min_history_days = " + "9" * 5_000, "limit of 256 characters"),
    "hex digits": ("fallback_ = 1\nlimits = 0x" + "f" * 5_000, "limit of 256 characters"),
    "rules": ("".join(rule("true", n) for n in range(2_001)), "the limit is 2,000"),
    "CEL brackets": (rule("(" * 4_000 + "true" + ")" * 4_000), DEEP_RULE),
    "CEL sum": (rule("1+" * 4_000 + "1 > 0"), DEEP_RULE),
    "CEL length": (rule("true || " * 2_000 + "true"), "at most 10000 characters"),
    "CEL attributes": (rule(reading(101)), "101 times, and the limit is 100"),
    "all attributes": ("".join(rule(reading(90), n) for n in range(60)), "the limit is 5,000"),
    "CEL maps": (rule("[1]" + ".map(x, {x: x})" * 12 + " == []"), "limit of 1,000 times"),
    "CEL within CEL": (rule('["a"].all(x, ' + "[x+x+x].all(x, " * 9 + "true" + ")" * 10), "1,000"),
}


@pytest.mark.parametrize("case", TOO_MUCH)
def test_the_refusal_names_the_limit(case):
    text, words = TOO_MUCH[case]
    assert words in refusal(text)


def test_brackets_and_dots_count_for_nothing_in_text_and_comments():
    noise = "[{." * 40
    quoted = [f'"\\"{noise}"', f"'{noise}\\'", f'"""\n"{noise}\n""""', f"'''\n'{noise}\n'''''"]
    rules = (f"{rule('true', n)}reason = {text} # {noise}\n" for n, text in enumerate(quoted))
    assert "line 28: limits.oops" in refusal("".join(rules) + "[limits]\noops = 1")


def test_ordinary_macros_are_within_the_limit():
    each = '["a", "b"].exists(x, x == item_type || x + x == account_id || x == currency)'
    parse_policy(POLICY + rule(" && ".join([each] * 12) + " && [1].map(n, n * n) != []"), "p.toml")


def test_finding_a_mistake_s_line_does_not_read_the_file_again_for_each_line(monkeypatch):
    text, read, loads = "# a note\n" * 2_000 + rule("true") * 200 + "oops = 1", [], tomllib.loads
    monkeypatch.setattr(tomllib, "loads", lambda part: read.append(len(part)) or loads(part))
    assert "line 2803: rule.oops" in refusal(text)
    assert sum(read) < 3 * len(text)


@pytest.mark.parametrize(
    "text",
    [
        "".join(f"key{number} = 1\n" for number in range(500)),
        rule("true") * 500,
        f"min_history_days = '{'x' * 500_000}'",
        f"x = {'1 ' * 200_000}",
    ],
    ids=["unknown keys", "one id", "long value", "long line"],
)
def test_a_refusal_is_short_enough_to_read(text):
    lines = refusal(text).splitlines()
    assert len(lines) <= 101
    assert max(map(len, lines)) < 1_100


def test_a_file_with_no_end_is_not_read_to_it(tmp_path):
    with (tmp_path / "policy.toml").open("wb") as file:
        file.truncate(2**40)  # sparse
    with pytest.raises(PaynopayError, match="limit of 1 MiB"):
        load_rules_only(tmp_path / "policy.toml")
    assert "limit of 1 MiB" in paynopay("policy", "check", tmp_path, check=False).stderr


@pytest.mark.parametrize("name", ["policy.toml", "manifest.json", "model.onnx", "SHA256SUMS"])
def test_nor_is_any_file_of_a_bundle(name, tmp_path):
    with_model(tmp_path, POLICY, {"amount_minor": 1.0})
    with (tmp_path / name).open("ab") as file:
        file.truncate(2**40)
    with pytest.raises(PaynopayError, match=f"{name} is larger than the limit of"):
        load_bundle(tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("policy.toml", b"x = " + b"[" * 5_000, "limit of 32 levels"),
        ("policy.toml", b"# \xe9", "not UTF-8"),
        ("manifest.json", b'{"features":' + b"[" * 5_000, "recursion limit"),
        ("manifest.json", b'{"features":[' + b"1," * 300_000 + b"1]}", "limit of 250,000 values"),
    ],
    ids=["deep policy", "policy in Latin-1", "deep manifest", "long manifest"],
)
def test_true_checksums_do_not_let_such_a_bundle_in(name, content, words, tmp_path):
    files = {**with_model(tmp_path, POLICY, {"amount_minor": 1.0}).files, name: content}
    (tmp_path / name).write_bytes(content)
    sums = (f"{sha256(files[one]).hexdigest()}  {one}\n" for one in sorted(files))
    (tmp_path / "SHA256SUMS").write_text("".join(sums))
    with pytest.raises(PaynopayError, match=words):
        load_bundle(tmp_path)
