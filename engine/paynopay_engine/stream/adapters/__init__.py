"""The log and the store on Kafka and Redis, and both in memory."""
