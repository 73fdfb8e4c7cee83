"""Object storage that speaks S3."""

from ops.stack.http_get import http_get
from ops.stack.programs import MINIO
from ops.stack.server import Server


class MinIO(Server):
    """A server with one empty bucket."""

    bucket = "bank"
    _user, _password = "paynopay", "not-a-secret"

    @property
    def environment(self) -> dict[str, str]:
        """The variables with which a client finds this server, and asks no other."""
        return {
            "AWS_ENDPOINT_URL": f"http://{self.address}",
            "AWS_ALLOW_HTTP": "true",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": self._user,
            "AWS_SECRET_ACCESS_KEY": self._password,
        }

    def _prepare(self) -> list[str]:
        (self.folder / "data" / self.bucket).mkdir(parents=True, exist_ok=True)
        return [
            *("/usr/bin/env", "MINIO_BROWSER=off", "MINIO_UPDATE=off"),
            *(f"MINIO_ROOT_USER={self._user}", f"MINIO_ROOT_PASSWORD={self._password}"),
            *(str(MINIO.fetched()), "server", "data", "--certs-dir=certs"),
            f"--address={self.address}",
        ]

    def _is_ready(self) -> bool:
        return http_get(self.port, "/minio/health/cluster") is not None
