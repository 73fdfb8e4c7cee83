"""What can be checked of the Helm chart with no cluster."""

import json
import os
import re
import signal
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx2
import kubernetes_validate
import pytest
import yaml

from paynopay_engine.admin.backup_file import read_backup
from paynopay_engine.console.staff.users import Users
from paynopay_engine.servers.connection import Connection
from tests.bank import PAYNOPAY, POLICY, request
from tests.engine.connect.feeds import Topics, entry, source
from tests.ops.chart import (
    ALERTS,
    CHART,
    EARLIER_CHOICES,
    EVERYTHING,
    LEAST,
    ROOT,
    SECRET,
    Helm,
    answers,
    claims_of,
    merged,
    of_kind,
    pods,
    variables_of,
)
from tests.streaming import until

pytestmark = pytest.mark.servers

TOKEN = "t" * 32
TOKENS = {"secretFiles": {"PAYNOPAY_API_TOKENS_FILE": SECRET}}
CERTIFICATES = {f"PAYNOPAY_API_{name}_FILE": SECRET for name in ("CERT", "KEY", "CLIENT_CA")}
CASES = {
    "least": LEAST,
    "everything": EVERYTHING,
    "earlier choices": EARLIER_CHOICES,
    "other choices": merged(
        LEAST,
        {
            "worker": {"replicas": None},
            "shadow": {"enabled": True, "bundle": "challenger", "redis": "redis://other"},
            "api": {"enabled": True, "secretFiles": CERTIFICATES, "args": ["--rate", "50"]},
        },
    ),
}


@pytest.fixture(scope="module")
def helm(tmp_path_factory):
    return Helm(tmp_path_factory.mktemp("helm"))


@pytest.fixture(scope="module", params=CASES)
def resources(helm, request):
    return helm.rendered(CASES[request.param])


def containers(pod):
    return [*pod["spec"].get("initContainers", ()), *pod["spec"]["containers"]]


def listening(resources):
    return {part: pod for part, pod in pods(resources).items() if "ports" in containers(pod)[-1]}


def selected(resources, labels):
    found = pods(resources).items()
    return {part for part, pod in found if labels.items() <= pod["metadata"]["labels"].items()}


def environment(container):
    return {variable["name"]: variable.get("value", "") for variable in container["env"]}


@pytest.mark.parametrize("case", CASES)
def test_helm_finds_no_fault(helm, case):
    done = helm("lint --strict", CASES[case])
    assert done.returncode == 0, done.stdout + done.stderr


def test_every_resource_meets_the_schema_of_the_oldest_kubernetes_allowed(resources):
    oldest = yaml.safe_load((CHART / "Chart.yaml").read_text())["kubeVersion"]
    for resource in resources:
        if not resource["apiVersion"].startswith("monitoring."):  # which are the operator's
            kubernetes_validate.validate(resource, re.search(r"\d+\.\d+", oldest)[0], strict=True)


def test_pods_have_a_read_only_root_the_image_s_user_and_no_service_links(resources):
    dockerfile = (ROOT / "ops" / "container" / "Dockerfile").read_text()
    assert "worker" in pods(resources)
    for pod in pods(resources).values():
        user = pod["spec"]["securityContext"]
        assert f"USER {user['runAsUser']}:{user['runAsGroup']}\n" in dockerfile
        assert (user["runAsNonRoot"], pod["spec"]["enableServiceLinks"]) == (True, False)
        assert all(one["securityContext"]["readOnlyRootFilesystem"] for one in containers(pod))


def test_each_command_takes_the_options_and_variables_that_it_is_given(resources):
    shared = {f"PAYNOPAY_{name.upper()}" for name in [*Connection.model_fields, "log_format"]}
    for pod in pods(resources).values():
        (container,) = pod["spec"]["containers"]
        own = variables_of(*container["args"]) if "args" in container else set()
        assert len(environment(container)) == len(container["env"])
        assert environment(container).keys() <= shared | own


def test_ports_probes_and_services_all_lead_somewhere(resources):
    assert of_kind(resources, "Service").keys() == listening(resources).keys()
    for part, pod in listening(resources).items():
        (container,) = pod["spec"]["containers"]
        given, (port,) = environment(container), container["ports"]
        assert [str(port["containerPort"])] == [v for k, v in given.items() if k.endswith("_PORT")]
        for kind in ("startup", "liveness", "readiness"):
            probe = container[f"{kind}Probe"]
            if "PAYNOPAY_API_CLIENT_CA_FILE" in given:
                assert (probe["tcpSocket"], "httpGet" in probe) == ({"port": port["name"]}, False)
                continue
            assert probe["httpGet"] == {
                "path": "/readyz" if kind == "readiness" and part != "console" else "/healthz",
                "port": port["name"],
                "scheme": "HTTPS" if f"PAYNOPAY_{part.upper()}_CERT_FILE" in given else "HTTP",
            }
        service = of_kind(resources, "Service")[part]["spec"]
        assert selected(resources, service["selector"]) == {part}
        assert service["ports"][0]["targetPort"] == port["name"]


def test_paths_and_volumes_all_lead_somewhere(resources):
    made = {f"paynopay-{name}" for name in of_kind(resources, "PersistentVolumeClaim")}
    for pod in pods(resources).values():
        (container,) = pod["spec"]["containers"]
        mounts = {one["name"]: one["mountPath"] for one in container["volumeMounts"]}
        assert mounts.keys() == {volume["name"] for volume in pod["spec"]["volumes"]}
        words = [*environment(container).values(), *container.get("args", container.get("command"))]
        for path in (word for word in words if word[:1] == "/" and word != "/bundle"):
            assert any(map(Path(path).is_relative_to, mounts.values()))
        assert set(claims_of(pod)) <= made | {"ours", "staff"}


@pytest.mark.parametrize(
    ("change", "mounted", "made"),
    [
        ({}, [], False),
        ({"bundles": {"storageClass": "shared"}}, ["paynopay-bundles"], True),
        ({"bundles": {"size": "2Gi"}}, ["paynopay-bundles"], True),
        ({"bundles": {"enabled": True}}, ["paynopay-bundles"], True),
        ({"worker": {"policy": "", "bundle": "first"}}, ["paynopay-bundles"], True),
        ({"bundles": {"existingClaim": "ours"}}, ["ours"], False),
        ({"bundles": {"enabled": False, "storageClass": "shared"}}, [], False),
    ],
)
def test_workers_have_a_shared_folder_only_if_the_values_speak_of_one(helm, change, mounted, made):
    resources = helm.rendered(merged(LEAST, change))
    worker = pods(resources)["worker"]
    assert claims_of(worker) == mounted
    assert ("PAYNOPAY_BUNDLES" in environment(containers(worker)[0])) == bool(mounted)
    assert bool(of_kind(resources, "PersistentVolumeClaim")) == made


def test_a_part_has_its_own_secrets_and_the_shared_ones_and_no_other_s(helm):
    given = {}
    for part, pod in pods(helm.rendered(EVERYTHING)).items():
        (secrets,) = (v["projected"]["sources"] for v in pod["spec"]["volumes"] if "projected" in v)
        given[part] = {one["secret"]["name"] for one in secrets}
    assert given["worker"] == {"bank-ca", "kafka-worker", "redis"}
    assert given["api"] == {"bank-ca", "kafka-api", "api", "api-tls"}
    assert given["shadow"] == {"bank-ca"}
    assert given["admin"] == given["backup"] == {"bank-ca", "kafka-operator", "redis"}


def test_each_part_is_scraped_on_its_port_in_the_job_that_the_alerts_read(helm):
    resources, scraped = helm.rendered(EVERYTHING), {}
    for monitor in (one["spec"] for one in of_kind(resources, "PodMonitor").values()):
        (part,) = selected(resources, monitor["selector"]["matchLabels"])
        pod, (endpoint,) = pods(resources)[part], monitor["podMetricsEndpoints"]
        (port,) = containers(pod)[-1]["ports"]
        assert endpoint["port"] == port["name"]
        assert (endpoint.get("scheme") == "https") == (part == "api") == ("tlsConfig" in endpoint)
        scraped[pod["metadata"]["labels"][monitor["jobLabel"]]] = part, port["containerPort"]
    jobs = yaml.safe_load((ROOT / "ops/prometheus/prometheus.yml").read_text())["scrape_configs"]
    wanted = {job["job_name"]: job["dns_sd_configs"][0] for job in jobs}
    assert scraped == {job: (*at["names"], at["port"]) for job, at in wanted.items()}
    assert of_kind(resources, "PrometheusRule")["alerts"]["spec"] == yaml.safe_load(ALERTS)


@pytest.mark.parametrize("scrapers", [["prometheus"], []])
def test_the_network_admits_each_peer_to_its_own_part_and_nobody_else(helm, scrapers):
    def peers(*names):
        return [{"podSelector": {"matchLabels": {"app": name}}} for name in names]

    network = {"prometheus": peers(*scrapers), "apiCallers": peers("cards"), "consoleUsers": []}
    resources, admitted = helm.rendered(merged(EVERYTHING, {"networkPolicy": network})), set()
    policies = {name: one["spec"] for name, one in of_kind(resources, "NetworkPolicy").items()}
    assert selected(resources, policies["all"]["podSelector"]["matchLabels"]) == {*pods(resources)}
    assert policies["all"]["policyTypes"] == ["Ingress", "Egress"]
    dns, *others = policies["all"]["egress"]
    assert {port["port"] for port in dns["ports"]} == {53}
    assert others == EVERYTHING["networkPolicy"]["egress"]
    for policy in policies.values():
        for rule in policy.get("ingress", ()):
            (part,) = selected(resources, policy["podSelector"]["matchLabels"])
            (port,) = containers(pods(resources)[part])[-1]["ports"]
            assert rule["ports"] == [{"port": port["containerPort"]}]
            names = [peer["podSelector"]["matchLabels"]["app"] for peer in rule["from"]]
            admitted |= {(name, part) for name in names or ["everyone"]}
    scraping = {(name, part) for name in scrapers for part in listening(resources)}
    assert admitted == {("cards", "api")} | scraping


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"worker": {"policy": ""}}, "set one of worker.policy"),
        ({"worker": {"bundle": "a"}}, "set one of worker.policy"),
        ({"shadow": {"enabled": True}}, "set one of shadow.policy"),
        ({"worker": {"policy": "", "bundle": "a"}, "bundles": {"enabled": False}}, "is false"),
        ({"worker": {"redis": ""}}, "set worker.redis"),
        ({"worker": {"redis": "redis://:word@redis"}}, "worker.secretEnv"),
        ({"env": {"AWS_SECRET_ACCESS_KEY": "word"}}, "holds a secret"),
        ({"image": ""}, "set `image`"),
        ({"console": {"enabled": True}}, "set console.firstUser"),
        ({"api": {"enabled": True}}, "say who may call"),
        ({"connect": {"enabled": True}}, "connect.sources"),
        ({"backup": {"enabled": True, "keep": 1}}, "keep"),
        ({"networkPolicy": {"enabled": True}}, "set networkPolicy.egress"),
        ({"monitoring": {"enabled": True, "rules": "alerts.yml"}}, "--set-file"),
        (
            {
                "monitoring": {"enabled": True},
                "api": {"enabled": True, "secretFiles": CERTIFICATES},
            },
            "monitoring.tlsConfig.api",
        ),
        ({"replicas": 3}, "replicas"),
        ({"api": {"policy": POLICY}}, "policy"),
    ],
)
def test_a_mistake_in_the_values_is_told_before_anything_is_installed(helm, change, words):
    done = helm("template paynopay", merged(LEAST, change))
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
    command = [*map(moved, container.get("command") or ["paynopay", *container["args"]])]
    return {"args": command, "env": os.environ | env}


@contextmanager
def running(resources, part, root):
    """Yield the URL of a part that has passed its probes. All that it writes must be JSON."""
    (container,) = pods(resources)[part]["spec"]["containers"]
    arguments, log = as_a_process(container, root), root / "log"
    for name, text in of_kind(resources, "ConfigMap").get(part, {}).get("data", {}).items():
        (root / "etc/paynopay/config" / name).write_text(text)
    if part == "api":
        Path(arguments["env"]["PAYNOPAY_API_TOKENS_FILE"]).write_text(TOKEN)
    with log.open("w") as file:
        process = subprocess.Popen(**arguments, stdout=file, stderr=file)
    try:
        until(lambda: process.poll() is not None or "http://" in log.read_text())
        assert process.poll() is None, log.read_text()
        url = re.search(r'http://[^/"\s]+', log.read_text())[0]
        for kind in ("startup", "liveness", "readiness"):
            until(lambda kind=kind: answers(url + container[f"{kind}Probe"]["httpGet"]["path"]))
        yield url
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0, log.read_text()
    finally:
        process.kill()
        process.wait()
    messages = [json.loads(line)["message"] for line in log.read_text().splitlines()]
    assert any(message.startswith("stopped") for message in messages)


@pytest.mark.heavy
def test_the_containers_commands_work_together_and_pass_their_probes(
    helm, kafka, redis_server, name, tmp_path
):
    topics = Topics(kafka, name)
    topics.send(ledger := topics.make("ledger"), [entry(balance=100)])
    values = {
        "kafka": kafka.address,
        "name": name,
        "env": {"PAYNOPAY_PARTITIONS": 1},
        "worker": {"redis": redis_server.url},
        "shadow": {"enabled": True, "policy": POLICY.replace('"pay"', '"return"')},
        "api": {"enabled": True, "args": ["--drain-seconds", "0"], **TOKENS},
        "connect": {"enabled": True, "sources": source(ledger, "posting")},
        "console": {"enabled": True, "firstUser": {"name": "ana", "password": SECRET}},
        "backup": {"enabled": True, "keep": 3},
    }
    resources = helm.rendered(merged(LEAST, values))
    first_user = as_a_process(containers(pods(resources)["console"])[0], tmp_path / "console")
    for _ in range(2):  # as at each restart
        subprocess.run(**first_user, check=True, capture_output=True)
    users = Users(tmp_path / "console/var/lib/paynopay/console/users.sqlite")
    assert users.proven_hash("ana", "from a secret")

    backup = as_a_process(containers(pods(resources)["backup"])[0], tmp_path)
    folder = tmp_path / "var/lib/paynopay/backups"
    old = [f"paynopay-2026010{day}T020000Z.gz" for day in (1, 2, 3)]
    for file in (*old, "kept-by-hand.gz", f".{old[0]}.0a0a0a0a.partial"):
        (folder / file).touch()
        os.utime(folder / file, (0, 0))
    for _ in range(2):  # there is no state yet
        assert subprocess.run(**backup, capture_output=True).returncode == 1
    assert sorted(file.name for file in folder.iterdir()) == ["kept-by-hand.gz", *old[1:]]

    with ExitStack() as stack:
        urls = {
            part: stack.enter_context(running(resources, part, tmp_path / part))
            for part in ("worker", "shadow", "connect", "api", "console")
        }
        caller = {"headers": {"Authorization": f"Bearer {TOKEN}"}, "trust_env": False}
        api = stack.enter_context(httpx2.Client(base_url=urls["api"], timeout=60, **caller))
        until(lambda: api.get("/v1/limits", params={"account_id": "A"}).status_code == 200)
        item = request("a", 120_00, None)  # its balance came by the connector
        answer = api.post("/v1/decisions", json=item, params={"timeout_ms": 30_000}).json()
        assert answer["action"] == "pay"
        disagreed = 'comparisons_total{agree="false",live="pay",shadow="return"} 1'
        until(lambda: disagreed in httpx2.get(f"{urls['shadow']}/metrics", trust_env=False).text)

    subprocess.run(**backup, check=True, capture_output=True)
    *earlier, new = sorted(folder.glob("paynopay-*"))
    assert [file.name for file in earlier] == old[1:]
    assert {account for _, _, some in read_backup(new, name) for account in some} == {"A"}
