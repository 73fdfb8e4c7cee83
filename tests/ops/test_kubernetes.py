"""The chart on a real API server, which has no controllers and no kubelet."""

import json
import subprocess

import pytest

from ops.stack import Etcd, KubernetesApi, Prometheus
from ops.stack.http_get import http_get
from ops.stack.programs import Program
from tests.conftest import skip_if_unavailable
from tests.ops.chart import (
    CHART,
    EARLIER_CHOICES,
    EVERYTHING,
    LEAST,
    RELEASED_CHART,
    SCRAPING,
    Helm,
    claims_of,
    merged,
    of_kind,
    pods,
)
from tests.streaming import until

pytestmark = [pytest.mark.heavy, pytest.mark.servers]

NO_OPERATOR = merged(EVERYTHING, {"monitoring": {"enabled": False}})


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kubernetes")
    with skip_if_unavailable(), Etcd(folder) as etcd, KubernetesApi(folder, etcd) as api:
        yield api
        api.kill()  # it would wait for its watchers


class Namespace:
    def __init__(self, server, name):
        self.name, self._environment = (
            name,
            {"HOME": server.folder, "KUBECONFIG": server.kubeconfig},
        )
        with skip_if_unavailable():
            self._kubectl = Program("kubectl", 1, "kubernetes-client").fetched()
        self.helm = Helm(server.folder, KUBECONFIG=server.kubeconfig, HELM_NAMESPACE=name)
        labels = {
            f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")
        }
        self.create({"kind": "Namespace", "metadata": {"name": name, "labels": labels}})

    def kubectl(self, words, text=None):
        command = [self._kubectl, f"--namespace={self.name}", *words.split()]
        done = subprocess.run(
            command, env=self._environment, input=text, capture_output=True, text=True
        )
        if done.returncode:
            raise RuntimeError(done.stderr)
        return done.stdout

    def create(self, resource):
        self.kubectl("create --filename=-", json.dumps({"apiVersion": "v1", **resource}))

    def upgrade(self, values, options="", chart=CHART):
        done = self.helm(f"upgrade --install {options} paynopay", values, chart)
        assert (done.returncode, done.stderr) == (0, "")

    def resources(self):
        return json.loads(self.kubectl("get deploy,cronjob,pvc --output=json"))["items"]

    def replicas(self):
        found = of_kind(self.resources(), "Deployment")
        return {part: one["spec"]["replicas"] for part, one in found.items()}

    def create_pods(self):
        """As the controllers would."""
        for part, pod in pods(self.resources()).items():
            self.create(merged(pod, {"kind": "Pod", "metadata": {"name": part}}))


@pytest.fixture
def cluster(server, name):
    return Namespace(server, name)


def test_every_part_installs_as_restricted_and_the_data_outlasts_the_release(cluster):
    cluster.upgrade(NO_OPERATOR)
    cluster.create_pods()
    admitted = cluster.kubectl("get pods --output=name").replace("pod/", "").split()
    assert admitted == ["admin", "api", "backup", "connect", "console", "shadow", "worker"]
    worker = pods(cluster.resources())["worker"]
    del worker["spec"]["securityContext"]["seccompProfile"]
    with pytest.raises(RuntimeError, match="violates PodSecurity"):
        cluster.create(merged(worker, {"kind": "Pod", "metadata": {"name": "lax"}}))

    cluster.kubectl("create job --from=cronjob/paynopay-backup backup-now")
    cluster.upgrade(LEAST)
    assert cluster.replicas() == {"worker": 2}
    assert of_kind(cluster.resources(), "PersistentVolumeClaim").keys() == {"backup", "console"}


def test_a_scaled_count_outlasts_upgrades_until_the_values_change_it(cluster):
    cluster.upgrade(NO_OPERATOR)
    cluster.upgrade(values := merged(NO_OPERATOR, {"worker": {"replicas": 3}}))
    assert cluster.replicas()["worker"] == 3
    scaled = {"worker": 6, "api": 5, "connect": 0, "shadow": 2, "admin": 1, "console": 0}
    for part, count in scaled.items():
        cluster.kubectl(f"scale deploy/paynopay-{part} --replicas={count}")
    for image in ("paynopay:2", "paynopay:3"):
        cluster.upgrade(values | {"image": image})
        assert cluster.replicas() == scaled
        assert pods(cluster.resources())["worker"]["spec"]["containers"][0]["image"] == image
    cluster.upgrade(merged(values, {"worker": {"replicas": 8}}), "--force-conflicts")
    assert cluster.replicas() == scaled | {"worker": 8}


@pytest.mark.parametrize(
    ("values", "options", "claim"),
    [
        (LEAST, "", "paynopay-bundles"),
        (LEAST, "--reuse-values", "paynopay-bundles"),
        (LEAST | {"bundles": {"storageClass": "shared-files"}}, "", "paynopay-bundles"),
        (EARLIER_CHOICES, "", "ours"),
    ],
)
def test_a_release_of_the_earlier_chart_keeps_its_bundles_and_its_count(
    cluster, values, options, claim
):
    cluster.upgrade(values, chart=RELEASED_CHART)
    cluster.kubectl("scale deploy/paynopay-worker --replicas=5")
    assert "conflict" in cluster.helm("upgrade paynopay", values, RELEASED_CHART).stderr
    before = of_kind(cluster.resources(), "PersistentVolumeClaim")
    for _ in range(2):
        cluster.upgrade(values, options)
        resources = cluster.resources()
        assert claims_of(pods(resources)["worker"]) == [claim]
        assert of_kind(resources, "Deployment")["worker"]["spec"]["replicas"] == 5
    after = of_kind(resources, "PersistentVolumeClaim")
    assert [c["metadata"]["uid"] for c in after.values()] == [
        c["metadata"]["uid"] for c in before.values()
    ]


def test_the_manual_s_scrape_settings_find_each_part_in_its_job(
    cluster, server, start_server, tmp_path
):
    class Discovering(Prometheus):
        def _prepare(self):
            command, (job,) = super()._prepare(), SCRAPING["scrape_configs"]
            (discovery,) = job["kubernetes_sd_configs"]
            here = {
                "kubeconfig_file": str(server.kubeconfig),
                "namespaces": {"names": [cluster.name]},
            }
            job = job | {"kubernetes_sd_configs": [discovery | here]}
            # The ports are not this test's, so every scrape goes to Prometheus itself.
            job["proxy_url"] = self.url
            (self.folder / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
            return command

    cluster.upgrade(NO_OPERATOR)
    cluster.create_pods()
    status = '{"status":{"podIP":"127.0.0.1","podIPs":[{"ip":"127.0.0.1"}]}}'
    for part in pods(cluster.resources()):
        cluster.kubectl(f"patch pod {part} --subresource=status --patch={status}")
    prometheus = start_server(Discovering(tmp_path))
    targets = until(
        lambda: json.loads(http_get(prometheus.port, "/api/v1/targets"))["data"]["activeTargets"]
    )
    assert sorted((target["labels"]["job"], target["scrapeUrl"]) for target in targets) == [
        ("paynopay", "http://127.0.0.1:9464/metrics"),
        ("paynopay-api", "https://127.0.0.1:8480/metrics"),
        ("paynopay-connect", "http://127.0.0.1:9465/metrics"),
        ("paynopay-console", "http://127.0.0.1:8470/metrics"),
        ("paynopay-shadow", "http://127.0.0.1:9464/metrics"),
    ]
