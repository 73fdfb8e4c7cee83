"""Signs in to Amazon MSK as whichever IAM identity AWS's own library finds."""

import logging
import threading
import time
from functools import cache

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.extras import require

# Signing looks the credentials up anew, often at STS, and a worker makes many clients at a time.
_REUSE_SECONDS = 60

logger = logging.getLogger(__name__)


class Signer:
    def __init__(self, region: str) -> None:
        self._region, self._lock = region, threading.Lock()
        self._token, self._signed_at = self._sign(), time.monotonic()

    def __call__(self, _settings: str) -> tuple[str, float]:
        """Give a token and its expiry. Each client calls this on a thread of its own."""
        with self._lock:
            if time.monotonic() - self._signed_at > _REUSE_SECONDS:
                try:
                    self._token, self._signed_at = self._sign(), time.monotonic()
                except PaynopayError as error:
                    logger.warning("%s", error)  # the client asks again, but drops the cause
                    raise
            return self._token

    def _sign(self) -> tuple[str, float]:
        from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            token, expiry_ms = MSKAuthTokenProvider.generate_auth_token(self._region)
        except (AttributeError, BotoCoreError, ClientError, ValueError) as error:
            # With no credentials, the signer reads an attribute of None.
            cause = "none were found" if isinstance(error, AttributeError) else error
            raise PaynopayError(
                f"Kafka by IAM needs AWS credentials ({cause}): see docs/operations/managed.md"
            ) from None
        return token, expiry_ms / 1000


@cache
def signer_for(region: str) -> Signer:
    """Give librdkafka's token callback. Raises PaynopayError if there are no credentials."""
    require("Kafka by IAM", "aws", "aws_msk_iam_sasl_signer")
    return Signer(region)
