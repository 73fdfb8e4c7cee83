import re
from pathlib import Path

from paynopay_engine.features.catalogue import FEATURES


def test_the_manual_describes_every_feature_as_the_engine_does():
    page = (Path(__file__).parents[3] / "docs/reference/features.md").read_text(encoding="utf-8")
    listed = re.findall(r"^\| `(\w+)` \| (.+) \|$", page, re.MULTILINE)
    assert listed == [entry for group in FEATURES.values() for entry in group.items()]
