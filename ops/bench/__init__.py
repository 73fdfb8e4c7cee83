"""Benchmarks on real Kafka and Redis. Every figure is a ratio within one run."""
