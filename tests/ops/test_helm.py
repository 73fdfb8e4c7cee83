"""What can be checked of the Helm chart with no cluster."""

import json
import os
import pkgutil
import re
import signal
import subprocess
import tomllib
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import kubernetes_validate
import pytest
import typer
import yaml

from ops.stack import Unavailable
from ops.stack.programs import Program
from paynopay_engine.console.staff.users import Users
from paynopay_engine.servers.connection import Connection
from tests.bank import PAYNOPAY, POLICY
from tests.streaming import until

pytestmark = pytest.mark.servers

ROOT = Path(__file__).parents[2]
CHART = ROOT / "ops" / "helm" / "paynopay"
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
MANUAL = (ROOT / "docs" / "operations" / "kubernetes.md").read_text()
EXAMPLE = yaml.safe_load(re.search(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)[1])
SECRET = {"name": "secret", "key": "key"}
LEAST = {"image": "paynopay", "kafka": "kafka:9092", "worker": {"redis": "redis://redis:6379"}}
CASES = {
    "manual": EXAMPLE | {"worker": EXAMPLE["worker"] | {"policy": POLICY}},
    "other choices": LEAST
    | {
        "imagePullSecrets": ["registry"],
        "bundles": {"existingClaim": "ours"},
        "worker": {
            "bundle": "first",
            "args": ["--batch-size", "500"],
            "env": {"PAYNOPAY_PARTITIONS": 16},
            "secretEnv": {"PAYNOPAY_REDIS": SECRET},
            "strategy": "Recreate",
            "serviceAccountName": "worker",
            "podLabels": {"team": "payments"},
            "podAnnotations": {"owner": "payments"},
            "nodeSelector": {"pool": "steady"},
            "tolerations": [{"key": "steady", "operator": "Exists"}],
        },
        "console": {
            "enabled": True,
            "storage": {"existingClaim": "staff"},
            "secretFiles": {
                f"PAYNOPAY_CONSOLE_{name}": SECRET for name in ("GROUPS", "CERT_FILE", "KEY_FILE")
            },
        },
    },
}


@pytest.fixture(scope="module")
def helm(tmp_path_factory):
    try:
        program = Program("helm", 3, "kubernetes-helm").locate()
    except Unavailable as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))
    home = tmp_path_factory.mktemp("helm")  # so that it finds nobody's cluster

    def run(words, values):
        (home / "values.json").write_text(json.dumps(values))
        command = [program, *words.split(), CHART, "--values", home / "values.json"]
        return subprocess.run(command, env={"HOME": str(home)}, capture_output=True, text=True)

    return run


def rendered(helm, values):
    done = helm("template paynopay", values)
    assert (done.returncode, done.stderr) == (0, "")
    return list(yaml.safe_load_all(done.stdout))


@pytest.fixture(scope="module", params=CASES)
def resources(helm, request):
    return rendered(helm, CASES[request.param])


def pods(resources):
    found = (one["spec"]["template"] for one in resources if one["kind"] == "Deployment")
    return {pod["spec"]["containers"][0]["name"]: pod for pod in found}


def containers(pod):
    return [*pod["spec"].get("initContainers", ()), *pod["spec"]["containers"]]


@pytest.mark.parametrize("case", CASES)
def test_helm_finds_no_fault(helm, case):
    done = helm("lint --strict", CASES[case])
    assert done.returncode == 0, done.stdout + done.stderr


def test_every_resource_meets_the_schema_of_the_oldest_kubernetes_allowed(resources):
    oldest = yaml.safe_load((CHART / "Chart.yaml").read_text())["kubeVersion"]
    for resource in resources:
        kubernetes_validate.validate(resource, re.search(r"\d+\.\d+", oldest)[0], strict=True)


def test_pods_have_a_read_only_root_the_image_s_user_and_no_service_links(resources):
    dockerfile = (ROOT / "ops" / "container" / "Dockerfile").read_text()
    assert pods(resources).keys() == {"worker", "console"}
    for pod in pods(resources).values():
        user = pod["spec"]["securityContext"]
        assert f"USER {user['runAsUser']}:{user['runAsGroup']}\n" in dockerfile
        assert (user["runAsNonRoot"], pod["spec"]["enableServiceLinks"]) == (True, False)
        assert all(one["securityContext"]["readOnlyRootFilesystem"] for one in containers(pod))


def test_each_command_takes_the_options_and_variables_that_it_is_given(resources):
    shared = {f"PAYNOPAY_{name.upper()}" for name in [*Connection.model_fields, "log_format"]}
    for pod in pods(resources).values():
        (container,) = pod["spec"]["containers"]
        word, *arguments = container["args"]
        app = pkgutil.resolve_name(PROJECT["entry-points"]["paynopay.commands"][word])
        if not isinstance(app, typer.Typer):
            function, app = app, typer.Typer()
            app.command()(function)
        command = typer.main.get_command(app)
        command.make_context(word, arguments)  # raises on an option that it does not have
        names = [variable["name"] for variable in container["env"]]
        assert len(names) == len(set(names))
        assert set(names) <= shared | {option.envvar for option in command.params}


def test_ports_paths_and_selectors_all_lead_somewhere(resources):
    for part, pod in pods(resources).items():
        (container,) = pod["spec"]["containers"]
        given = {one["name"]: one.get("value", "") for one in container["env"]}
        (port,) = container["ports"]
        assert [str(port["containerPort"])] == [v for k, v in given.items() if k.endswith("_PORT")]
        for kind in ("startup", "liveness", "readiness"):
            probe = container[f"{kind}Probe"]["httpGet"]
            path = "/readyz" if (part, kind) == ("worker", "readiness") else "/healthz"
            assert (probe["path"], probe["port"]) == (path, port["name"])
            assert (probe.get("scheme") == "HTTPS") == ("PAYNOPAY_CONSOLE_CERT_FILE" in given)
        mounts = {one["name"]: one["mountPath"] for one in container["volumeMounts"]}
        assert mounts.keys() == {volume["name"] for volume in pod["spec"]["volumes"]}
        for path in (text for text in [*given.values(), *container["args"]] if text[:1] == "/"):
            assert any(map(Path(path).is_relative_to, mounts.values()))
        (service,) = (
            one["spec"]
            for one in resources
            if one["kind"] == "Service"
            and one["spec"]["selector"].items() <= pod["metadata"]["labels"].items()
        )
        assert service["ports"][0]["targetPort"] == port["name"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"worker": LEAST["worker"]}, "either worker.bundle"),
        ({"worker": {"bundle": "a"}}, "set worker.redis"),
        ({"worker": {"bundle": "a", "redis": "redis://:word@redis"}}, "worker.secretEnv"),
        ({"image": ""}, "set `image`"),
        ({"console": {"enabled": True}}, "set console.firstUser"),
        ({"replicas": 3}, "replicas"),
    ],
)
def test_a_mistake_in_the_values_is_told_before_anything_is_installed(helm, change, words):
    done = helm("template paynopay", LEAST | {"worker": LEAST["worker"] | {"bundle": "a"}} | change)
    assert (done.returncode, done.stdout) == (1, "")
    assert words in done.stderr


def as_a_process(container, root):
    """A container's command and environment, with its mounts under `root` and any free port."""

    def moved(text):
        return f"{root}{text}" if text.startswith("/") else text

    for mount in container["volumeMounts"]:
        Path(moved(mount["mountPath"])).mkdir(parents=True, exist_ok=True)
    env = {one["name"]: moved(one.get("value", "from a secret")) for one in container["env"]}
    env |= {name: "0" for name in env if name.endswith("_PORT")}
    env["PATH"] = f"{PAYNOPAY.parent}{os.pathsep}{os.defpath}"
    command = container.get("command") or [PAYNOPAY, *map(moved, container["args"])]
    return {"args": command, "env": os.environ | env}


@contextmanager
def running(container, root):
    """Yield the URL that it logs. All that it writes must be JSON."""
    log = root / f"{container['name']}.log"
    with log.open("w") as file:
        process = subprocess.Popen(**as_a_process(container, root), stdout=file, stderr=file)
    try:
        until(lambda: process.poll() is not None or "http://" in log.read_text())
        assert process.poll() is None, log.read_text()
        yield re.search(r'http://[^/"\s]+', log.read_text())[0]
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0, log.read_text()
    finally:
        process.kill()
        process.wait()
    assert "stopped" in [json.loads(line)["message"] for line in log.read_text().splitlines()]


def answers(url):
    with suppress(OSError), urllib.request.urlopen(url, timeout=60):
        return True


@pytest.mark.heavy
def test_the_containers_commands_run_and_pass_their_probes(
    helm, kafka, redis_server, name, tmp_path
):
    resources = rendered(
        helm,
        {
            "image": "paynopay",
            "kafka": kafka.address,
            "name": name,
            "worker": {"redis": redis_server.url, "policy": POLICY, "args": ["--partitions", "1"]},
            "console": {"enabled": True, "firstUser": {"name": "ana", "password": SECRET}},
        },
    )
    (worker,), (first_user, console) = (
        containers(pods(resources)[p]) for p in ("worker", "console")
    )
    for _ in range(2):  # as at each restart
        subprocess.run(**as_a_process(first_user, tmp_path), check=True, capture_output=True)
    users = Users(tmp_path / "var/lib/paynopay/console/users.sqlite")
    assert users.proven_hash("ana", "from a secret")

    (files,) = (one["data"] for one in resources if one["kind"] == "ConfigMap")
    (tmp_path / "etc/paynopay/policy").mkdir(parents=True)
    (tmp_path / "etc/paynopay/policy/policy.toml").write_text(files["policy.toml"])
    for container in (worker, console):
        with running(container, tmp_path) as url:
            for kind in ("startup", "liveness", "readiness"):
                probe = url + container[f"{kind}Probe"]["httpGet"]["path"]
                until(lambda probe=probe: answers(probe))
