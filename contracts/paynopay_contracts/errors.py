class PaynopayError(Exception):
    """Something that the user can put right. The message says what was found and what to do."""
