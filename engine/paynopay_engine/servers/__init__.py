"""The log and the store: what is asked of them, and Kafka, Redis, files and memory."""
