"""Kafka as the worker's log."""
