"""Which release stands, and who may change that. It imports little, so that `halt` starts fast."""
