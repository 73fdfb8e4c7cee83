def erase() -> None:
    """To be written."""
    raise NotImplementedError
