import pytest

from paynopay_training.evaluation.study.policies import invented_policy
from paynopay_training.train.starter_policy import starter_policy
from tests.bank import request, run
from tests.training.overdrafts import history_of, overdrafts


@pytest.mark.parametrize(
    ("currency", "codes"),
    [("USD", ["R01", "A"]), ("GBP", ["0", "Refer to drawer"]), ("EUR", ["AM04", "AM04"])],
)
def test_a_policy_that_we_write_has_its_currency_s_return_codes(tmp_path, currency, codes):
    rows = history_of(tmp_path, overdrafts(accounts=5)).rows
    asked = [
        request(kind, 10**9, 0, currency=currency, item_type=kind) for kind in ("debit", "cheque")
    ]
    for policy in (starter_policy(currency, rows), invented_policy(currency)):
        assert [decision.return_code for decision in run(asked, policy).decisions] == codes
