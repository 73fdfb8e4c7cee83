"""Reports on paper and on a phone, with the long names and large amounts that strain a page."""

import io
import re

import pytest
from pypdf import PdfReader

from paynopay_contracts.decisions import encode_output
from paynopay_engine.bundle.files import load_bundle
from paynopay_engine.bundle.registry import BundleRegistry
from paynopay_training.backtest.plan import Plan
from paynopay_training.backtest.run import run_backtest
from paynopay_training.items.sources import LogFile
from paynopay_training.outcomes.report import write_outcomes
from paynopay_training.outcomes.sources import Files
from paynopay_training.train import train_bundle
from tests.bank import run, write_events
from tests.training.backtest.past import FEE, PAYING, on
from tests.training.overdrafts import TEST_FROM, overdrafts

A4_INSIDE_MARGINS = {"width": 703, "height": 1032}  # 186 mm by 273
PHONE = {"width": 360, "height": 640}
RIGHT_EDGES = "cells => cells.map(cell => cell.getBoundingClientRect().right)"


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    events = [
        {key: 1_000 * value if key.endswith("_minor") else value for key, value in event.items()}
        for event in overdrafts(synthetic=True)
    ]
    log, bundle = write_events(folder / "log.jsonl", events), folder / "the-bundle-of-this-quarter"
    (policy := folder / "the-policy-before-the-last-change.toml").write_text(PAYING + FEE)
    train_bundle(log, bundle, test_from=TEST_FROM, family="logistic", use=["risk"], by=["segment"])
    run_backtest(
        LogFile(log),
        Plan(TEST_FROM, on(400), (bundle,), (policy,), ("segment",)),
        folder / "backtest",
    )
    loaded = load_bundle(bundle)
    decisions = write_events(folder / "d", map(encode_output, run(events, loaded).decisions))
    write_outcomes(
        Files(log, decisions), BundleRegistry(None, loaded), folder / "monitor", 6, ["segment"]
    )
    return {"train": bundle, "backtest": folder / "backtest", "monitor": folder / "monitor"}


@pytest.fixture
def open_report(chromium, reports):
    with chromium.new_context() as context:

        def opened(name, size):
            page = context.new_page()
            page.set_viewport_size(size)
            page.goto((reports[name] / "report.html").as_uri())
            return page

        yield opened


@pytest.mark.parametrize("name", ["train", "backtest", "monitor"])
def test_on_a4_every_column_fits_and_every_folded_figure_is_printed(open_report, name):
    page = open_report(name, A4_INSIDE_MARGINS)
    page.emulate_media(media="print")
    assert max(page.locator("td, th, svg").evaluate_all(RIGHT_EDGES)) <= A4_INSIDE_MARGINS["width"]
    sheets = PdfReader(io.BytesIO(page.pdf(format="A4"))).pages
    printed = re.sub(r"\s", "", "".join(sheet.extract_text() for sheet in sheets))
    assert page.locator("details:not([open]) tbody tr").count()
    for row in page.locator("tbody tr").all():
        figures = re.sub(r"\s", "", "".join(row.locator("td").all_text_contents()))
        assert figures in printed or not re.fullmatch(r"[\d,.%+−–]*", figures)


@pytest.mark.parametrize("name", ["train", "backtest", "monitor"])
def test_on_a_phone_every_chart_is_whole_and_can_be_read(open_report, name):
    charts = {}
    for size in (A4_INSIDE_MARGINS, PHONE):
        shown = open_report(name, size).locator("svg:visible")
        charts[size["width"]] = [chart.get_attribute("aria-label") for chart in shown.all()]
    assert charts[PHONE["width"]] == charts[A4_INSIDE_MARGINS["width"]]
    assert max(shown.evaluate_all(RIGHT_EDGES)) <= PHONE["width"]
    assert min(shown.evaluate_all("all => all.map(svg => svg.getScreenCTM().a)")) > 0.8


@pytest.mark.parametrize("name", ["backtest", "monitor"])
def test_on_a_phone_the_findings_need_no_scrolling(open_report, name):
    page = open_report(name, PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    headline = page.locator(".conclusion h2").first.bounding_box()
    assert headline["y"] + headline["height"] <= PHONE["height"]
    findings = page.locator("td .tag, th:text-is('Net value'):not([colspan]), th:text-is('Profit')")
    assert 0 < max(findings.evaluate_all(RIGHT_EDGES)) <= PHONE["width"]
