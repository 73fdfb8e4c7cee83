import pytest

from paynopay_contracts.manifest import Feature
from paynopay_engine.bundle.files import load_bundle
from paynopay_engine.model.protected import protected_among
from tests.bank import POLICY, with_model


@pytest.mark.parametrize(
    "name",
    ["sex", "Ethnicity", "customerAge", "AGE_BAND", "date_of_birth", "DOB", "marital status"],
)
def test_a_protected_name_is_known_however_it_is_written(name):
    assert protected_among([name]) == [name]


def test_a_word_that_only_holds_one_is_not():
    assert not protected_among(["average", "mortgage", "Essex", "trace_id", "account_age_days"])


def test_loading_a_bundle_that_decides_by_one_warns_once(tmp_path, caplog):
    with_model(tmp_path, POLICY, {Feature(source="attribute", key="ethnicity", equals="a"): 1.0})
    assert load_bundle(tmp_path).id == load_bundle(tmp_path).id
    (warning,) = caplog.messages
    assert "decides by 'ethnicity'" in warning
