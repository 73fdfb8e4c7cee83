from collections.abc import Iterable
from difflib import get_close_matches


class PaynopayError(Exception):
    """Something that the user can put right. The message says what was found and what to do."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence to add to a message, or nothing if no known word is close."""
    by_lower = {name.lower(): name for name in known}
    close = get_close_matches(word.lower(), by_lower, n=1)
    return f" Did you mean `{by_lower[close[0]]}`?" if close else ""
