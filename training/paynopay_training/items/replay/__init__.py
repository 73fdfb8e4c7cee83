"""Lives each account again under each strategy, with the consequences of its decisions.

`habits` measures how the bank behaves, and `top_ups` how its customers answer a debt. `timeline`
lays an account's entries out as steps. `ledger` takes those steps, and stops at each item that
needs a decision. `run` has the engine make it, and `limits` searches for the best limits.
`outcome` turns the ledgers' lines into money.
docs/guides/backtests.md states the rules, and how close they come to the truth.
"""
