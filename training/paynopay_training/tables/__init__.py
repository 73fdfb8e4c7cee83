"""Tables as people save them: `reader` gives text cells, `values` turns them into typed columns."""
