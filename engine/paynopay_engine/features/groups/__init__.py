"""The features' formulas, one module to a group. See docs/internals/extending.md to add one."""
