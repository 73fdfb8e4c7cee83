import tomllib
from typing import get_args

import pytest

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.manifest import MeasuredEconomics
from paynopay_engine.bundle.files import load_bundle, write_bundle
from paynopay_engine.bundle.measured import left_to_measure, with_measured
from paynopay_engine.bundle.registry import BundleRegistry
from paynopay_engine.cli.policy import apply
from paynopay_engine.policy.presets import Preset, preset_text
from tests.bank import POLICY, logistic_model, rules_only

MEASURED = MeasuredEconomics(loss_given_default=0.07, expected_days=6.5)
FEE = '[[fee]]\nid = "f"\non = "pay"\namount_minor = 1\n'


def filled(text, measured=MEASURED):
    return with_measured(text, rules_only(text).policy.definition, measured)


@pytest.mark.parametrize(
    "text",
    [
        'currency = "EUR"',
        POLICY + FEE + "# The end",
        POLICY + "economics = { funding_rate = 0.01 }\n" + FEE,
        POLICY + "economics.funding_rate = 0.01\nreservation_days = 3\n" + FEE,
        POLICY
        + "economics.funding_rate = 0.01\nreservation_days = 3\neconomics.interest_rate = 0.1",
        POLICY + "[economics] # ours\nfunding_rate = 0.01\n\n# Fees\n" + FEE,
        (POLICY + "[economics]\nfunding_rate = 0.01\n" + FEE).replace("\n", "\r\n"),
        POLICY + '[[scope]]\nid = "s"\n[scope.economics]\nloss_given_default = 0.9\n',
    ],
)
def test_the_figures_are_added_however_the_policy_is_laid_out_and_nothing_else_changes(text):
    expected = tomllib.loads(text)
    expected["economics"] = expected.get("economics", {}) | MEASURED.model_dump()
    assert tomllib.loads(filled(text)) == expected


def test_a_figure_that_is_stated_stands_even_if_it_is_the_default():
    economics = tomllib.loads(filled(POLICY + "economics.loss_given_default = 0.6"))["economics"]
    assert economics == {"loss_given_default": 0.6, "expected_days": 6.5}


@pytest.mark.parametrize("preset", get_args(Preset))
@pytest.mark.parametrize(("loss", "days"), [(0, 0), (1, 0), (0, 31), (1, 31)])
def test_every_preset_leaves_them_to_be_measured_and_holds_whatever_is_found(preset, loss, days):
    text = preset_text(preset)
    assert len(left_to_measure(rules_only(text).policy.definition)) == 3
    made = filled(text, MeasuredEconomics(loss_given_default=loss, expected_days=days))
    assert rules_only(made).policy.definition.economics.loss_given_default == loss


def test_examples_that_rest_on_the_default_are_named():
    example = "name = 'x', amount_minor = 100_00, available_minor = 0, probability = 0.8"
    with pytest.raises(
        PaynopayError, match=r"gives loss_given_default = 0\.07 .* State the figures"
    ):
        filled(POLICY + f"example = [{{{example}, expect.action = 'return'}}]")


@pytest.mark.parametrize(("measured", "loss"), [(MEASURED, 0.07), (None, 0.6)])
def test_a_new_policy_keeps_what_was_measured_and_how_the_model_tested(tmp_path, measured, loss):
    manifest, graph = logistic_model({"amount_minor": 1.0})
    manifest = manifest.model_copy(update={"economics": measured})
    write_bundle(tmp_path, POLICY, (manifest, graph))
    (tmp_path / "metrics.json").write_text("{}")
    (tmp_path / "new.toml").write_text(POLICY + FEE)
    apply(tmp_path / "new.toml", tmp_path / "new", tmp_path)
    made = load_bundle(tmp_path / "new")
    assert made.policy.definition.economics.loss_given_default == loss
    BundleRegistry(tmp_path / "shared").keep(made)
    assert load_bundle(tmp_path / "shared" / made.id).trained_metrics == b"{}"


def test_only_a_loss_that_was_left_open_is_made_to_grow():
    growing = MeasuredEconomics(loss_given_default=0.01, total_loss_days=88, expected_days=7)
    assert tomllib.loads(filled(POLICY, growing))["economics"] == dict(growing)
    assert "total_loss_days" not in filled(POLICY + "economics.loss_given_default = 0.2", growing)
