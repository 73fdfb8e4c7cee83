from paynopay_contracts.errors import PaynopayError


class Unavailable(PaynopayError):
    """A program is not installed and could not be fetched. The message says how to get it."""


class ServerFailed(PaynopayError):
    """A server that is installed did not start, or died."""
