import re

import numpy as np
import pytest

from paynopay_training.models.metrics import Band
from paynopay_training.reports.charts import calibration_chart, chart, roc_chart

pytestmark = pytest.mark.filterwarnings("error")

CURVE = np.array([0, 0.2, 1]), np.array([0, 0.7, 1])


def test_a_banks_text_in_a_chart_stays_text():
    text = '</svg><script>alert("x")</script> $5 to $\\oops 日本'
    svg = chart(text, lambda axes: axes.set(xlabel=text))
    assert "<script" not in svg
    assert svg.count("</svg>") == 1
    assert svg.count("$5 to $\\oops 日本") == 2


def test_a_chart_names_no_host_and_is_the_same_each_time():
    svg = roc_chart(CURVE, negatives="bad", positives="good")
    assert "//" not in svg
    assert svg == roc_chart(CURVE, negatives="bad", positives="good")


def test_charts_on_one_page_share_no_id():
    page = roc_chart(CURVE, negatives="bad", positives="good")
    page += calibration_chart([Band(10, 0.5, 0.4)], predicted="said", observed="seen")
    ids = re.findall(r' id="([^"]+)"', page)
    assert len(ids) == len(set(ids)) > 0
