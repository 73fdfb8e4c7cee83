import re
from pathlib import Path

from paynopay_engine.features.catalogue import DEFINITIONS
from paynopay_engine.features.drivers import DRIVERS


def test_the_manual_describes_every_feature_as_the_engine_does():
    page = (Path(__file__).parents[3] / "docs/reference/features.md").read_text(encoding="utf-8")
    listed = re.findall(r"^\| `(\w+)` \| (.+) \|([ +−]+)\| `(\w+)` \|$", page, re.MULTILINE)
    signs = {-1: " − ", 0: " ", 1: " + "}
    assert listed == [
        (one.name, one.description, signs[one.direction], one.driver.code) for one in DEFINITIONS
    ]
    assert all(f"| `{one.code}` | {one.subject} |" in page for one in DRIVERS.values())
