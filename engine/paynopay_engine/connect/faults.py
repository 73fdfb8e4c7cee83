from paynopay_contracts.errors import PaynopayError


class RegistryDownError(PaynopayError):
    """The Schema Registry gave no answer, so nothing is known of the message yet."""
