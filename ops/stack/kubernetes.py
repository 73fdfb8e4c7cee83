"""Kubernetes's API server. It validates and stores resources; with no kubelet, no pod starts."""

import json
import secrets
import ssl
import urllib.request
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from ops.stack.http_get import http_get
from ops.stack.ports import HOST, remembered_port
from ops.stack.programs import ETCD, KUBE_APISERVER
from ops.stack.server import Server


class Etcd(Server):
    def _prepare(self) -> list[str]:
        peer = f"http://{HOST}:{remembered_port(self.folder / 'peer.port')}"
        return [
            *(str(ETCD.fetched()), "--data-dir=etcd", f"--initial-cluster=default={peer}"),
            *(f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}"),
            f"--listen-client-urls=http://{self.address}",
            f"--advertise-client-urls=http://{self.address}",
        ]

    def _is_ready(self) -> bool:
        return http_get(self.port, "/health") is not None


class KubernetesApi(Server):
    """A server that keeps its resources in `etcd`. Clients find it by the file `kubeconfig`."""

    def __init__(self, folder: Path | str, etcd: Etcd) -> None:
        super().__init__(folder)
        self.kubeconfig = self.folder / "kubeconfig"
        self._etcd, self._token = etcd, secrets.token_hex()
        self._certificate = self.folder / "apiserver.crt"  # which the server makes

    def _prepare(self) -> list[str]:
        key = rsa.generate_private_key(65_537, 2_048).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
        (self.folder / "accounts.key").write_bytes(key)
        (self.folder / "tokens.csv").write_text(f"{self._token},admin,admin,system:masters\n")
        cluster = {
            "server": f"https://{self.address}",
            "certificate-authority": str(self._certificate),
        }
        settings = {
            "clusters": [{"name": "local", "cluster": cluster}],
            "users": [{"name": "admin", "user": {"token": self._token}}],
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": "admin"}}],
            "current-context": "local",
        }
        self.kubeconfig.touch(0o600)
        self.kubeconfig.write_text(json.dumps(settings))
        return [
            str(KUBE_APISERVER.fetched()),
            f"--etcd-servers=http://{self._etcd.address}",
            *(
                f"--bind-address={HOST}",
                f"--advertise-address={HOST}",
                f"--secure-port={self.port}",
            ),
            *("--cert-dir=.", "--token-auth-file=tokens.csv", "--authorization-mode=RBAC"),
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
            f"--service-account-issuer=https://{self.address}",
            "--service-cluster-ip-range=10.0.0.0/24",
            "--endpoint-reconciler-type=none",  # any other refuses a loopback address
            "--disable-admission-plugins=ServiceAccount",  # no controller makes the accounts
        ]

    def _is_ready(self) -> bool:
        trust = ssl.create_default_context(cafile=self._certificate)
        with urllib.request.urlopen(f"https://{self.address}/readyz", timeout=5, context=trust):
            return True
