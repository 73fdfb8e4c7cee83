"""The worker, and the log and store that it runs on: Kafka and Redis, or both in memory."""
