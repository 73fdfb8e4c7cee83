"""A bank's extract to an event log: `mapping`, then `ledger`, `chaining` and `history`."""
