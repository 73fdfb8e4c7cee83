"""Fees that wait: for a hold's clearing, for the end of a grace, or for late postings.

A decision's pending fees are kept on its account as quotes. After the second pass, `following`
takes those through the batch's events, by the rules in `waits`, and `charging` makes the charge
that ends each. `core/rounds.py` sees to it that no later decision of the account is in that batch.
"""
