"""What is known of an account: the catalogue of features, its history, and the bank's attributes.

Rules and models need the features' names, and the core needs rules and models, so this package
imports none of them. Its formulas are plain Python, which the core compiles.
"""
