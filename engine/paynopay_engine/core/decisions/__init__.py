"""The Python side of the second pass: scores, rules, reviews, reasons and rendering."""
