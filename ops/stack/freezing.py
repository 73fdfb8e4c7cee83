"""Freezes a process of ours, as a long pause or a lost machine would."""

import os
import signal
import subprocess
from contextlib import suppress


def freeze(process: subprocess.Popen[bytes]) -> None:
    """Return once every thread has stopped. A busy machine lets some run on after the signal."""
    process.send_signal(signal.SIGSTOP)
    with suppress(ChildProcessError):  # it had ended
        os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
