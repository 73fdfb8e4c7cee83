"""The folder of bundles that workers share."""

import os
from pathlib import Path

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.bundle.files import CHECKSUMS_FILE, load_bundle, write_files
from paynopay_engine.core import Bundle, BundleMissingError
from paynopay_engine.outputs import whole_folder


class BundleRegistry:
    """Finds each bundle that the log names, under its id."""

    def __init__(self, folder: Path | None, *at_hand: Bundle) -> None:
        self._folder = folder
        self._loaded = {bundle.id: bundle for bundle in at_hand}

    def __call__(self, bundle_id: str) -> Bundle:
        if bundle_id not in self._loaded:
            if self._folder is None:
                why = f"bundle {bundle_id} is needed: give its folder with --bundles"
                raise BundleMissingError(bundle_id, why)
            try:
                bundle = load_bundle(self._folder / bundle_id)
            except (OSError, PaynopayError) as error:
                why = f"bundle {bundle_id} cannot be read: {error}"
                raise BundleMissingError(bundle_id, why) from None
            if bundle.id != bundle_id:
                why = f"{self._folder / bundle_id} holds bundle {bundle.id} instead"
                raise BundleMissingError(bundle_id, why)
            self._loaded[bundle_id] = bundle
        return self._loaded[bundle_id]

    def stand_in(self, lost_id: str, bundle: Bundle) -> None:
        """Give this bundle wherever the log names one that is lost for good."""
        self._loaded[lost_id] = bundle

    def check_takes(self, bundle: Bundle) -> None:
        """Raise unless `put` would work."""
        if self._folder is None:
            raise PaynopayError("name the workers' shared folder: --bundles, or PAYNOPAY_BUNDLES")
        if self._folder.exists() and not (self._holds(bundle) or os.access(self._folder, os.W_OK)):
            raise PaynopayError(f"{self._folder} is read-only here, and lacks bundle {bundle.id}")

    def put(self, bundle: Bundle) -> None:
        self.check_takes(bundle)
        if self._folder and not self._holds(bundle):
            with whole_folder(self._folder / bundle.id, marker=CHECKSUMS_FILE) as folder:
                write_files(folder, bundle)

    def _holds(self, bundle: Bundle) -> bool:
        return bool(self._folder and (self._folder / bundle.id / CHECKSUMS_FILE).exists())
