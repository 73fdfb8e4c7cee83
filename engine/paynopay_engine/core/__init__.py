"""The one decision path. It does no I/O and reads no clock.

A run of events opens its accounts on a `sheet`, and goes through two passes. `intake` applies what
the bank says, which never depends on what we decided, so a whole run's features are known before
its first decision and are scored in one call. `decider` then goes through the run in order, with
the reservations. Last, `printing` fills each decision's figures into its `form`.

Both passes are compiled, and work on tables. CEL, wording, attributes and reviews stay in Python.
"""
