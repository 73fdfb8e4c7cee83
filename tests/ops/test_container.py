"""What can be checked of the container files with no Docker engine."""

import json
import os
import pkgutil
import re
import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml

from ops.stack import Unavailable
from ops.stack.programs import Program
from tests.bank import paynopay
from tests.ops.chart import variables_of

ROOT = Path(__file__).parents[2]
FILE = ROOT / "ops" / "container" / "compose.yaml"
DOCKERFILE = FILE.with_name("Dockerfile").read_text()
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
OURS = ("worker", "shadow", "api", "connect", "console")
NEEDED = {"BUNDLE": str(ROOT / "tests"), "GRAFANA_PASSWORD": "chosen by the user"}


@pytest.fixture(scope="module")
def compose():
    try:
        program = Program("docker-compose", 2, "docker-compose", "docker-compose").locate()
    except Unavailable as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))
    command = [program, "-f", FILE, "--env-file", os.devnull, "--profile", "*", "config"]
    return lambda variables: subprocess.run(
        [*command, "--format", "json"], env=variables, capture_output=True, text=True
    )


@pytest.fixture(scope="module")
def services(compose):
    done = compose(NEEDED)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


def mounted(service, path):
    """The file of the checkout that a container sees at this path."""
    (mount,) = (v for v in service["volumes"] if Path(path).is_relative_to(v["target"]))
    return Path(mount["source"]) / Path(path).relative_to(mount["target"])


def test_there_is_no_default_password(compose):
    done = compose(NEEDED | {"GRAFANA_PASSWORD": ""})
    assert done.returncode != 0
    assert "set GRAFANA_PASSWORD" in done.stderr


def test_ports_are_published_on_loopback_only(services):
    published = {
        (name, port.get("host_ip")) for name, s in services.items() for port in s.get("ports", ())
    }
    names = ("kafka", "api", "console", "prometheus", "grafana")
    assert published == {(name, "127.0.0.1") for name in names}


@pytest.mark.parametrize("name", OURS)
def test_each_command_takes_the_options_and_variables_that_it_is_given(services, name):
    assert services[name]["environment"].keys() <= variables_of(*services[name]["command"])


@pytest.mark.parametrize(
    ("name", "variable", "words"),
    [("api", "API_TOKENS", "holds no token"), ("connect", "SOURCES", "source")],
)
def test_a_way_in_takes_the_user_s_file_and_does_not_start_without_one(
    compose, services, name, variable, words
):
    given = json.loads(compose(NEEDED | {variable: str(FILE)}).stdout)["services"][name]
    path = given["environment"].get("PAYNOPAY_API_TOKENS_FILE", given["command"][-1])
    assert mounted(given, path) == FILE
    empty = mounted(services[name], path)
    done = paynopay(name, *(["--tokens-file"] if name == "api" else []), empty, check=False)
    assert done.returncode == 1
    assert re.search(f"{empty}.*{words}", done.stderr, re.DOTALL)


@pytest.mark.parametrize("name", ["worker", "shadow", "api", "connect"])
def test_each_health_check_asks_the_service_s_own_port(services, name):
    port = services[name]["environment"][SCRAPED_PORTS[name]]
    assert f"http://127.0.0.1:{port}/readyz" in services[name]["healthcheck"]["test"][-1]


SCRAPED_PORTS = {
    **dict.fromkeys(("worker", "shadow", "connect"), "PAYNOPAY_METRICS_PORT"),
    "api": "PAYNOPAY_API_PORT",
    "console": "PAYNOPAY_CONSOLE_PORT",
}


def test_prometheus_and_grafana_find_their_files_and_each_other(services):
    settings = mounted(services["prometheus"], "/etc/prometheus/prometheus.yml")
    scraped = {}
    for job in yaml.safe_load(settings.read_text())["scrape_configs"]:
        (found,) = job["dns_sd_configs"]
        scraped[job["job_name"]] = *found["names"], found["port"]
    ports = {name: int(services[name]["environment"][key]) for name, key in SCRAPED_PORTS.items()}
    assert scraped.pop("paynopay") == ("worker", ports.pop("worker"))
    assert scraped == {f"paynopay-{name}": (name, port) for name, port in ports.items()}
    assert ["--shadow" in services[name]["command"] for name in ("worker", "shadow")] == [
        False,
        True,
    ]

    def provisioned(kind):
        (file,) = mounted(services["grafana"], f"/etc/grafana/provisioning/{kind}").iterdir()
        return yaml.safe_load(file.read_text())

    port = services["prometheus"]["ports"][0]["target"]
    assert provisioned("datasources")["datasources"][0]["url"] == f"http://prometheus:{port}"
    folder = provisioned("dashboards")["providers"][0]["options"]["path"]
    home = services["grafana"]["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]
    assert mounted(services["grafana"], home) in mounted(services["grafana"], folder).iterdir()


def test_the_image_is_given_the_wheel_s_sources_and_nothing_else(services):
    build = services["worker"]["build"]
    assert Path(build["context"]) == ROOT
    assert (ROOT / build["dockerfile"]).read_text() == DOCKERFILE
    packages = PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    needed = {"pyproject.toml", "requirements.lock", PROJECT["project"]["readme"]}
    needed.add("ops/container/training-only.txt")
    needed |= {Path(package).parts[0] for package in packages}
    copied = re.findall(r"^COPY (?!--from)(.+) \S+$", DOCKERFILE, re.MULTILINE)
    assert set(" ".join(copied).split()) == needed
    ignored = (ROOT / ".dockerignore").read_text().splitlines()
    assert "*" in ignored
    assert {line[1:] for line in ignored if line.startswith("!")} == needed
    extras = re.search(r'"\.\[(.+)\]"', DOCKERFILE)[1].split(",")
    assert set(extras) <= PROJECT["project"]["optional-dependencies"].keys()


def test_the_image_s_user_is_not_root_and_owns_what_is_written(services):
    assert int(re.findall(r"^USER (\d+)", DOCKERFILE, re.MULTILINE)[-1]) > 0
    owned = re.search(r"install -d .*\\\n(.*)", DOCKERFILE)[1].split()
    for name in OURS:
        written = {v["target"] for v in services[name]["volumes"] if not v.get("read_only")}
        assert written <= set(owned)
    warming = re.search(r"from (\S+) import (\w+)", DOCKERFILE)
    assert callable(pkgutil.resolve_name(":".join(warming.groups())))
