"""Tables as people save them: `reader` gives text cells, and `frame` a whole typed table."""
