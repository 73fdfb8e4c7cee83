"""The console as an officer meets it: over HTTP, in Chromium."""

import re
import signal
import socket
import subprocess
import threading
from contextlib import contextmanager

import uvicorn
from playwright.sync_api import expect

from paynopay_engine.console.web.site import item_url
from tests.bank import PAYNOPAY
from tests.console.desk import PASSWORD
from tests.streaming import until

expect.set_options(timeout=60_000)

_REFRESH_SOONER = "{ const wait = setTimeout; setTimeout = (then, ms) => wait(then, ms / 15); }"


class Tab:
    def __init__(self, context, url):
        context.add_init_script(_REFRESH_SOONER)
        self.url, self.page, self.errors = url, context.new_page(), []
        self.page.on("pageerror", lambda error: self.errors.append(error))
        self.keys, self.main = self.page.keyboard, self.page.locator("main")
        self.reason = self.page.get_by_label("Reason")

    def sign_in(self, name):
        self.go("/login")
        self.page.get_by_label("Name").fill(name)
        self.page.get_by_label("Password").fill(PASSWORD)
        return self.press("Enter")

    def go(self, path):
        self.page.goto(self.url + path)
        return self

    def item(self, item, account="A"):
        return self.go(item_url((account, item, 1)))

    def press(self, key):
        """Press a key that leads to another page."""
        with self.page.expect_navigation(timeout=120_000):
            self.keys.press(key)
        return self

    def choose(self, action):
        self.page.locator(f"label.{action}").click()

    def decide(self, action, reason="Known to the branch"):
        self.choose(action)
        self.reason.fill(reason)
        return self.press("Enter")

    def shows(self, text):
        expect(self.main).to_contain_text(text, use_inner_text=True)

    @property
    def text(self):
        return " ".join(self.main.inner_text().split())


@contextmanager
def serving(app):
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off", ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def running_console(bank, folder, *options):
    command = [PAYNOPAY, "console", "--port", "0", "--dir", folder, *options]
    output = folder.with_suffix(".log")
    with output.open("w") as file:
        process = subprocess.Popen(command, env=bank.environment, stderr=file)
    try:
        until(lambda: process.poll() is not None or " is at " in output.read_text())
        assert process.poll() is None, output.read_text()
        yield re.search(r" is at (\S+)", output.read_text())[1]
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0, output.read_text()
        assert "Traceback" not in output.read_text()
    finally:
        process.kill()
        process.wait()
