import signal
import threading


def stop_on_signals() -> threading.Event:
    """Give an event that SIGTERM and Ctrl-C set, for a command that ends its work in order."""
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    return stop
