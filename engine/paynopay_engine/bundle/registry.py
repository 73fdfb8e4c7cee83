"""The folder of bundles that workers share."""

from pathlib import Path

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.bundle.files import CHECKSUMS_FILE, load_bundle, write_files
from paynopay_engine.core import Bundle
from paynopay_engine.outputs import whole_folder


class BundleRegistry:
    """Finds each bundle that an `activate` names, under its id."""

    def __init__(self, folder: Path | None, *at_hand: Bundle) -> None:
        self._folder = folder
        self._loaded = {bundle.id: bundle for bundle in at_hand}

    def __call__(self, bundle_id: str) -> Bundle:
        if bundle_id not in self._loaded:
            if self._folder is None:
                raise PaynopayError(f"bundle {bundle_id} is needed: give its folder with --bundles")
            try:
                bundle = load_bundle(self._folder / bundle_id)
            except OSError as error:
                raise PaynopayError(f"bundle {bundle_id} cannot be read: {error}") from None
            if bundle.id != bundle_id:
                raise PaynopayError(f"{self._folder / bundle_id} holds bundle {bundle.id} instead")
            self._loaded[bundle_id] = bundle
        return self._loaded[bundle_id]

    def put(self, bundle: Bundle) -> None:
        if self._folder is None:
            raise PaynopayError("name the workers' shared folder: --bundles, or PAYNOPAY_BUNDLES")
        if not (self._folder / bundle.id / CHECKSUMS_FILE).exists():
            with whole_folder(self._folder / bundle.id, marker=CHECKSUMS_FILE) as folder:
                write_files(folder, bundle)
