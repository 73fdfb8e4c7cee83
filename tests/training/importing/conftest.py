import json
from types import SimpleNamespace

import pytest

from paynopay_contracts.events import parse_event
from paynopay_training.importing.history import import_extract
from paynopay_training.importing.mapping import load_mapping

COLUMNS = {"account_id": "account", "date": "date", "amount": "amount", "balance": "balance"}


@pytest.fixture
def write_mapping(tmp_path):
    def write(settings="", currency="EUR", **columns):
        lines = [f"{key} = {json.dumps(name)}" for key, name in (COLUMNS | columns).items()]
        path = tmp_path / "mapping.toml"
        path.write_text("\n".join([f'currency = "{currency}"', settings, "[columns]", *lines]))
        return path

    return write


@pytest.fixture
def imported(tmp_path, write_mapping):
    """Import an extract's text or bytes, giving its summary and events."""

    def run(extract, settings="", floor_minor=0, name="extract.csv", **mapping):
        path, log = tmp_path / name, tmp_path / "log.jsonl"
        path.write_bytes(extract.encode() if isinstance(extract, str) else extract)
        meaning = load_mapping(str(write_mapping(settings, **mapping)))
        summary = import_extract(path, meaning, log, floor_minor)
        events = [parse_event(line) for line in log.read_bytes().splitlines()]
        return SimpleNamespace(summary=summary, events=events)

    return run
