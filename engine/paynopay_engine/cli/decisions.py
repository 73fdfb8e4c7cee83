def decisions() -> None:
    """To be written."""
    raise NotImplementedError
