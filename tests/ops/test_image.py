"""The image, built from the Dockerfile and run as its own user."""

import os
import re
import shutil
import signal
import subprocess
import tomllib
from contextlib import contextmanager
from importlib.metadata import entry_points

import httpx2
import pytest
from packaging.utils import canonicalize_name

from ops.stack.images import ROOT, Images
from tests.bank import POLICY, chance, request, told_the_chance
from tests.conftest import skip_if_unavailable
from tests.engine.connect.feeds import Topics, entry, source
from tests.ops.chart import answers
from tests.streaming import until

pytestmark = pytest.mark.servers

TOKEN = "t" * 32


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    if os.geteuid():
        pytest.skip("Only root can build the image.")
    folder = tmp_path_factory.mktemp("images")
    try:
        with skip_if_unavailable():
            images = Images(folder)
        yield images
    finally:
        shutil.rmtree(folder)  # gigabytes, which pytest would keep


class Container:
    def __init__(self, images, edition):
        self._images, self._name = images, images.build(edition)
        self.files = images.files(self._name)
        self.work = self.files / "var/lib/paynopay"
        sizes = subprocess.check_output(["du", "-sB1MB", "opt", "."], cwd=self.files).split()
        print(f"{edition}: {int(sizes[0])} MB, on a base of {int(sizes[2])} MB")

    def command(self, *words, **variables):
        options = (f"--env=PAYNOPAY_{name.upper()}={value}" for name, value in variables.items())
        return [*self._images.command(self._name, *options), *map(str, words)]

    def run(self, *words, **variables):
        command = self.command(*words, **variables)
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)

    @contextmanager
    def serving(self, word, *options, **variables):
        """Yield the URL of a service, once it is ready. It must stop well on SIGTERM."""
        log, pid = self.work / f"{word}.log", self.work / f"{word}.pid"
        script = f'echo $$ > {pid.name}; exec paynopay "$@"'
        command = self.command("sh", "-c", script, "-", word, *options, **variables)
        with log.open("w") as file:
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=file, stderr=file)
        try:
            until(lambda: process.poll() is not None or "http://" in log.read_text())
            assert process.poll() is None, log.read_text()
            url = re.search(r"http://[^/\s]+", log.read_text())[0]
            until(lambda: answers(url + ("/healthz" if word == "console" else "/readyz")))
            yield url
        finally:
            if process.poll() is None:
                os.kill(int(pid.read_text()), signal.SIGTERM)
            process.wait(60)
        assert process.returncode == 0, log.read_text()
        assert "Compiling the core" not in log.read_text()


@pytest.fixture(scope="module")
def slim(images):
    return Container(images, "slim")


@pytest.mark.heavy
def test_the_slim_image_has_every_dependency_but_those_of_training(slim):
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    declared = {canonicalize_name(re.match(r"[\w-]+", line)[0]) for line in declared}
    folders = slim.files.glob("opt/paynopay/lib/*/site-packages/*.dist-info")
    installed = {canonicalize_name(folder.name.partition("-")[0]) for folder in folders}
    _, *left_out = (ROOT / "ops/container/training-only.txt").read_text().splitlines()
    assert declared - installed == set(left_out)
    assert slim.run("id", "-u").stdout == "10001\n"


@pytest.mark.heavy
def test_the_slim_image_lists_every_command_and_says_that_it_cannot_train(slim):
    listing = slim.run("paynopay", "--help")
    assert listing.returncode == 0, listing.stderr
    assert entry_points(group="paynopay.commands").names <= set(listing.stdout.split())
    refusal = slim.run("paynopay", "demo")
    assert refusal.returncode == 1
    assert re.match("error: this needs .*EDITION=full", refusal.stderr)  # buildah adds lines


@pytest.mark.heavy
def test_the_slim_image_decides_by_a_model_what_comes_by_the_connector_and_the_api(
    slim, kafka, redis_server, name
):
    told_the_chance(slim.work / "bundle", POLICY)
    (slim.work / "tokens").write_text(TOKEN)
    topics = Topics(kafka, name)
    ledger = topics.make("ledger")
    topics.send(ledger, [entry(balance=100)])
    (slim.work / "sources.toml").write_text(source(ledger, "posting"))
    servers = {"kafka": kafka.address, "redis": redis_server.url, "name": name}
    with (
        slim.serving("serve", "--bundle=bundle", "--metrics-port=0", **servers),
        slim.serving("connect", "sources.toml", "--metrics-port=0", **servers),
        slim.serving("api", "--tokens-file=tokens", "--port=0", **servers) as url,
        httpx2.Client(
            base_url=url, headers={"Authorization": f"Bearer {TOKEN}"}, trust_env=False, timeout=60
        ) as api,
    ):
        until(lambda: api.get("/v1/limits", params={"account_id": "A"}).status_code == 200)
        for odds, action in ((0.0001, "return"), (0.9999, "pay")):
            sent = request(action, 120_00, None, attributes=chance(odds))
            answer = api.post("/v1/decisions", json=sent, params={"timeout_ms": 30_000}).json()
            assert answer["action"] == action
    backup = slim.run("paynopay", "state", "backup", "-o", "backup.gz", **servers)
    assert backup.stdout == "Backed up 1 accounts to backup.gz\n", backup.stderr

    add = "echo a long password | paynopay console user add ana"
    assert slim.run("sh", "-c", add, console_dir="console").returncode == 0
    with slim.serving("console", "--port=0", console_dir="console", **servers) as url:
        assert "password" in httpx2.get(url, trust_env=False, follow_redirects=True).text


@pytest.mark.long
def test_the_full_image_trains(images):
    full = Container(images, "full")
    demo = full.run("paynopay", "demo")
    assert demo.returncode == 0, demo.stderr
    assert (full.work / "paynopay-demo/bundle/model.onnx").exists()
