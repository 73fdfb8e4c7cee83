"""All that numba compiles. Nothing outside the core may import it.

The first pass is `apply_events`, and the second is `decide`. Both work on tables that Python has
laid out: `events`, `account_tables`, `policy` and `work` declare their rows. `stored_form` turns
the accounts in those tables into bytes, and back.

Compiled code cannot allocate or return an array. numba takes only part of Python: no walrus
operator, no truth test of an enum, and no variable that may hold an enum or a narrow field.
numpy is slow with an enum's members, so Python that runs for each batch gives it their `.value`.
"""
