"""The one decision path. It does no I/O and reads no clock.

A batch goes through two passes. `intake` applies what the bank says, which never depends on what
we decided, so a whole batch's features are known before its first decision and are scored in one
call. `decider` then goes through the batch in order, with the reservations.
"""
