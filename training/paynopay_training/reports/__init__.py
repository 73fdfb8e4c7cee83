"""Self-contained HTML reports: one page frame, one style sheet, and charts drawn inline."""
