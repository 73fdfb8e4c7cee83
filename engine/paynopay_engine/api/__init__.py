"""The HTTP API: it writes a bank's events to the log, and brings back the workers' answers."""

API_PORT = 8480
