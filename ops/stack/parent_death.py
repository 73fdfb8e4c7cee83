"""Start a program so that, on Linux, it dies with this process even if this process is killed."""

import ctypes
import os
import pwd
import signal
import subprocess
import sys
import threading
from concurrent.futures import Future
from pathlib import Path

_PR_SET_PDEATHSIG = 1


def start_with_parent_death(
    command: list[str], folder: Path, log: Path, account: pwd.struct_passwd | None = None
) -> subprocess.Popen[bytes]:
    """Run `command` in `folder`. Root may name another `account`, which starts in `/`."""
    user = account.pw_name if account else ""
    started: Future[subprocess.Popen[bytes]] = Future()

    def keep() -> None:
        try:
            with log.open("ab") as output:
                process = subprocess.Popen(
                    [sys.executable, "-I", "-S", __file__, str(os.getpid()), user, *command],
                    cwd=folder,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,  # Ctrl-C goes to the owner, which stops it in order
                )
        except OSError as error:
            started.set_exception(error)
            return
        started.set_result(process)
        process.wait()

    # Linux ties the child to the thread that started it, so that thread must last as long.
    threading.Thread(target=keep, daemon=True).start()
    return started.result()


def _become(parent: int, user: str, command: list[str]) -> None:
    if user:  # first, because a change of user clears the signal
        account = pwd.getpwnam(user)
        os.chdir("/")
        os.setgroups([])
        os.setgid(account.pw_gid)
        os.setuid(account.pw_uid)
    if sys.platform == "linux":
        # SIGKILL, because a frozen process acts on no other signal.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
    if os.getppid() == parent:
        os.execv(command[0], command)


if __name__ == "__main__":
    _become(int(sys.argv[1]), sys.argv[2], sys.argv[3:])
