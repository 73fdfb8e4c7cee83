"""A bundle on disk: a policy and, unless it is rules only, a model. Its id is a hash of both."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from hashlib import sha256
from pathlib import Path

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.manifest import (
    MANIFEST_FILE,
    METRICS_FILE,
    MODEL_FILE,
    POLICY_FILE,
    Manifest,
)
from paynopay_engine.bundle.policy_file import parse_policy
from paynopay_engine.core import Bundle
from paynopay_engine.diagnostics.limits import MAX_JSON_BYTES, MAX_TOML_BYTES, MIB, read_bytes
from paynopay_engine.diagnostics.mistakes import parse_json
from paynopay_engine.diagnostics.toml import as_text, read_text
from paynopay_engine.model.protected import protected_among
from paynopay_engine.model.scoring import Model

CHECKSUMS_FILE = "SHA256SUMS"
# The `metrics.json` of the bundle that a model was trained in, as it follows the model about.
_TRAINED_METRICS_FILE = "trained-metrics.json"
# Each file, and its most bytes. ONNX itself holds no more than 2 GiB.
_CONTENT = {MANIFEST_FILE: MAX_JSON_BYTES, MODEL_FILE: 2_048 * MIB, POLICY_FILE: MAX_TOML_BYTES}

log = logging.getLogger(__name__)


def _checksums(files: Mapping[str, bytes]) -> bytes:
    lines = (f"{sha256(files[name]).hexdigest()}  {name}\n" for name in sorted(files))
    return "".join(lines).encode()


def id_of(files: Mapping[str, bytes]) -> str:
    return sha256(_checksums(files)).hexdigest()[:16]


def _assemble(files: Mapping[str, bytes], source: Path) -> Bundle:
    bundle_id = id_of(files)
    compiled = parse_policy(as_text(files[POLICY_FILE], f"{source}: {POLICY_FILE}"), source)
    if MODEL_FILE not in files:
        return Bundle(bundle_id, compiled, None, files)
    advice = "This release cannot read it: upgrade paynopay"
    manifest = parse_json(Manifest, files[MANIFEST_FILE], f"{source}: {MANIFEST_FILE}", advice)
    try:
        model = Model(manifest, files[MODEL_FILE])
    except PaynopayError as error:
        raise PaynopayError(f"{source}: {error}") from None
    if manifest.currency not in compiled.currencies:
        raise PaynopayError(
            f"{source}: the model is for {manifest.currency}, which the policy lacks"
        )
    if manifest.time_zone != compiled.calendar.zone.key:
        raise PaynopayError(
            f"{source}: the model counts days in {manifest.time_zone} and the policy in"
            f" {compiled.calendar.zone.key}: set calendar.time_zone to match, or train again"
        )
    return Bundle(bundle_id, compiled, model, files)


def write_bundle(
    folder: Path,
    policy_text: str,
    model: tuple[Manifest, bytes] | None,
    trained_metrics: bytes = b"",
) -> Bundle:
    """Write a bundle's files into an existing folder, having checked that they will load."""
    files = {POLICY_FILE: policy_text.encode()}
    if model:
        files[MANIFEST_FILE] = model[0].model_dump_json(indent=1).encode()
        files[MODEL_FILE] = model[1]
    bundle = replace(_assemble(files, Path(POLICY_FILE)), trained_metrics=trained_metrics)
    write_files(folder, bundle)
    return bundle


def write_files(folder: Path, bundle: Bundle) -> None:
    for name, content in {**bundle.files, CHECKSUMS_FILE: _checksums(bundle.files)}.items():
        (folder / name).write_bytes(content)
    if bundle.trained_metrics:
        (folder / _TRAINED_METRICS_FILE).write_bytes(bundle.trained_metrics)


def load_bundle(folder: Path) -> Bundle:
    if not (folder / CHECKSUMS_FILE).is_file():
        raise PaynopayError(f"{folder} is not a bundle: name a folder that `paynopay train` wrote")
    present = [name for name in _CONTENT if (folder / name).exists()]
    files = {name: read_bytes(folder / name, _CONTENT[name]) for name in present}
    recorded = read_bytes(folder / CHECKSUMS_FILE, MIB).splitlines()
    differing = set(recorded) ^ set(_checksums(files).splitlines())
    if differing or POLICY_FILE not in files:
        names = [name for name in _CONTENT if any(name.encode() in line for line in differing)]
        raise PaynopayError(
            f"{folder} was altered after it was made ({', '.join(names) or CHECKSUMS_FILE}):"
            " restore it. To change its policy, make a new bundle with `paynopay policy apply`."
        )
    beside = (folder / name for name in (METRICS_FILE, _TRAINED_METRICS_FILE))
    metrics = next((read_bytes(path, MAX_JSON_BYTES) for path in beside if path.is_file()), b"")
    return bundle_of(files, metrics, folder)


def bundle_of(files: Mapping[str, bytes], trained_metrics: bytes, source: Path) -> Bundle:
    bundle = replace(_assemble(files, source), trained_metrics=trained_metrics)
    if bundle.model and (protected := protected_among(bundle.model.attributes)):
        _warn_once(bundle.id, ", ".join(map(repr, protected)))
    return bundle


@cache
def _warn_once(bundle_id: str, attributes: str) -> None:
    log.warning(
        "the model of bundle %s decides by %s, which may be protected by law. Unless the bank may"
        " use them, train it again: a new model takes only the attributes that are named for it",
        bundle_id,
        attributes,
    )


def load_rules_only(policy: Path) -> Bundle:
    return _assemble({POLICY_FILE: read_text(policy).encode()}, policy)


def without_model(bundle: Bundle) -> Bundle:
    return _assemble({POLICY_FILE: bundle.files[POLICY_FILE]}, Path(POLICY_FILE))
