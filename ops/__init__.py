"""What runs around the product: the local servers and the benchmarks. Not part of the wheel."""
