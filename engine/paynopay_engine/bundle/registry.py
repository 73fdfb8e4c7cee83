"""The bundles that a command was given, and those in its `--bundles` folder."""

import logging
from pathlib import Path

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.bundle.files import CHECKSUMS_FILE, load_bundle, write_files
from paynopay_engine.core import Bundle, BundleUnusableError
from paynopay_engine.outputs import whole_folder

logger = logging.getLogger(__name__)


class BundleRegistry:
    """Finds each bundle under its id."""

    def __init__(self, folder: Path | None, *at_hand: Bundle) -> None:
        self._folder = folder
        self._loaded = {bundle.id: bundle for bundle in at_hand}

    def __call__(self, bundle_id: str) -> Bundle:
        if bundle_id not in self._loaded:
            if self._folder is None:
                raise BundleUnusableError(
                    f"bundle {bundle_id} is needed: give its folder with --bundles"
                )
            try:
                bundle = load_bundle(self._folder / bundle_id)
            except (OSError, PaynopayError) as error:
                raise BundleUnusableError(f"bundle {bundle_id} cannot be read: {error}") from None
            if bundle.id != bundle_id:
                raise BundleUnusableError(
                    f"{self._folder / bundle_id} holds bundle {bundle.id} instead"
                )
            self._loaded[bundle_id] = bundle
        return self._loaded[bundle_id]

    def keep(self, bundle: Bundle) -> None:
        """Hold a bundle in memory, and in the folder if that can be written to."""
        self._loaded.setdefault(bundle.id, bundle)
        if self._folder and not (self._folder / bundle.id / CHECKSUMS_FILE).exists():
            try:
                with whole_folder(self._folder / bundle.id, marker=CHECKSUMS_FILE) as folder:
                    write_files(folder, bundle)
            except (OSError, PaynopayError) as error:
                logger.info("bundle %s is not cached in %s: %s", bundle.id, self._folder, error)
