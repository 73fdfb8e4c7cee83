import os
import subprocess
import sys

import pytest

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.manifest import Feature
from paynopay_engine.bundle.files import load_bundle, load_rules_only, write_bundle
from tests.bank import POLICY, logistic_model, with_model

WEIGHTS = {"amount_minor": 0.5}


def test_a_bundle_s_id_follows_its_content_alone(tmp_path):
    one, same = (with_model(tmp_path / name, POLICY, WEIGHTS) for name in "ab")
    other = with_model(tmp_path / "c", POLICY + "min_history_days = 1", WEIGHTS)
    (tmp_path / "a" / "report.html").write_text("not part of the bundle")
    assert load_bundle(tmp_path / "a").id == one.id == same.id != other.id


@pytest.mark.parametrize("name", ["model.onnx", "policy.toml", "manifest.json"])
@pytest.mark.parametrize("removed", [False, True])
def test_an_altered_bundle_is_refused(tmp_path, name, removed):
    with_model(tmp_path, POLICY, WEIGHTS)
    path = tmp_path / name
    path.unlink() if removed else path.write_bytes(path.read_bytes() + b"\n")
    with pytest.raises(PaynopayError, match=f"altered .*{name}"):
        load_bundle(tmp_path)


def test_a_model_that_does_not_reproduce_its_reference_rows_is_refused(tmp_path):
    manifest, _ = logistic_model(WEIGHTS)
    _, drifted = logistic_model({"amount_minor": 0.5001})
    with pytest.raises(PaynopayError, match="reference rows"):
        write_bundle(tmp_path, POLICY, (manifest, drifted))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 4}, "upgrade"),
        ({"features": [Feature(key="from_the_future")]}, "from_the_future"),
        ({"currency": "USD"}, "USD"),
        ({"time_zone": "Asia/Tokyo"}, "Asia/Tokyo"),
    ],
)
@pytest.mark.filterwarnings("ignore:Pydantic serializer")
def test_a_model_that_does_not_fit_this_release_or_its_policy_is_refused(tmp_path, change, message):
    manifest, model = logistic_model(WEIGHTS)
    with pytest.raises(PaynopayError, match=message):
        write_bundle(tmp_path, POLICY, (manifest.model_copy(update=change), model))


def test_a_policy_saved_on_windows_is_the_same_policy(tmp_path):
    (tmp_path / "clean.toml").write_text(POLICY)
    (tmp_path / "windows.toml").write_text(POLICY, encoding="utf-8-sig", newline="\r\n")
    assert (
        load_rules_only(tmp_path / "windows.toml").id == load_rules_only(tmp_path / "clean.toml").id
    )


def test_a_worker_loads_no_training_library_and_turns_telemetry_off():
    script = """
import os, sys
class Watch:
    def find_spec(self, name, *_):
        if name == "onnxruntime":
            print(os.environ["ORT_DISABLE_TELEMETRY"])
sys.meta_path.insert(0, Watch())
import paynopay_engine.cli.serve, paynopay_engine.worker.loop, paynopay_engine.bundle.files
print({"sklearn", "polars", "matplotlib"} & set(sys.modules))
"""
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "0"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed.split() == ["1", "set()"]


def test_a_model_with_two_features_of_one_name_is_refused(tmp_path):
    alike = Feature(source="attribute", key="a=b"), Feature(source="attribute", key="a", equals="b")
    with pytest.raises(PaynopayError, match=r"two features named attributes\.a=b"):
        with_model(tmp_path, POLICY, dict.fromkeys(alike, 1.0))
