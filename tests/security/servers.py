"""A Kafka and a Redis with TLS, users and ACLs. Each has a plain port too, for the test's admin."""

import re
import secrets

import redis
import trustme
from confluent_kafka import admin
from cryptography.hazmat.primitives import serialization

from ops.stack import Kafka, Redis, free_port
from ops.stack.ports import HOST
from tests.security.grants import REDIS_RULES, ROLES
from tests.security.issuer import AUDIENCE
from tests.streaming import until

PASSWORDS = {role: secrets.token_hex(12) for role in ROLES}


class Authority:
    def __init__(self, folder):
        self._folder, self._ca = folder, trustme.CA()
        self.file = folder / "ca.pem"
        self._ca.cert_pem.write_to_path(self.file)

    def issue(self, name):
        """A certificate's file and its key's. The key's holds both, as Kafka wants."""
        issued = self._ca.issue_cert(name, common_name=name)
        key = serialization.load_pem_private_key(issued.private_key_pem.bytes(), None)
        pkcs8 = key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
        certificate = issued.cert_chain_pems[0].bytes()
        files = self._folder / f"{name}.pem", self._folder / f"{name}.key"
        files[0].write_bytes(certificate)
        files[1].write_bytes(pkcs8 + certificate)
        return files


class SecuredKafka(Kafka):
    def __init__(self, folder, authority, issuer):
        super().__init__(folder)
        self.issuer = issuer
        oauth, by_token = "org.apache.kafka.common.security.oauthbearer", "listener.name.token"
        protocols = {"PASSWORD": "SASL_SSL", "CERTIFICATE": "SSL", "MISNAMED": "SSL"}
        protocols["TOKEN"] = "SASL_SSL"
        self.listeners = {name: f"{HOST}:{free_port()}" for name in protocols}
        protocols |= {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT"}
        plain = {"PLAINTEXT": self.address, "CONTROLLER": f"{HOST}:{self.controller_port}"}
        self.settings = {
            "listeners": ",".join(f"{n}://{at}" for n, at in (self.listeners | plain).items()),
            "listener.security.protocol.map": ",".join(map(":".join, protocols.items())),
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": authority.issue(HOST)[1],
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": authority.file,
            "ssl.client.auth": "required",
            "ssl.principal.mapping.rules": "RULE:.*CN=([^,]+).*/$1/",
            "listener.name.misnamed.ssl.keystore.location": authority.issue("other.invalid")[1],
            "sasl.enabled.mechanisms": "SCRAM-SHA-512",
            "listener.name.password.scram-sha-512.sasl.jaas.config": (
                "org.apache.kafka.common.security.scram.ScramLoginModule required;"
            ),
            f"{by_token}.sasl.enabled.mechanisms": "OAUTHBEARER",
            f"{by_token}.oauthbearer.sasl.jaas.config": f"{oauth}.OAuthBearerLoginModule required;",
            f"{by_token}.oauthbearer.sasl.server.callback.handler.class": (
                f"{oauth}.OAuthBearerValidatorCallbackHandler"
            ),
            f"{by_token}.oauthbearer.connections.max.reauth.ms": 600_000,  # or when a token expires
            "sasl.oauthbearer.jwks.endpoint.url": issuer.keys_file.as_uri(),
            "sasl.oauthbearer.expected.audience": AUDIENCE,
            "sasl.oauthbearer.expected.issuer": issuer.url,
            "sasl.oauthbearer.clock.skew.seconds": 0,
            "num.network.threads": 1,
        }

    def java_command(self):
        """It lives too briefly to repay the optimising compiler."""
        keys = f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={self.issuer.keys_file.as_uri()}"
        return [*Kafka.java_command(), keys, "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]

    def start(self):
        super().start()
        self.admin = admin.AdminClient({"bootstrap.servers": self.address})
        scram = admin.ScramCredentialInfo(admin.ScramMechanism.SCRAM_SHA_512, 4096)
        users = [
            admin.UserScramCredentialUpsertion(role, scram, password.encode())
            for role, password in PASSWORDS.items()
        ]
        _done(self.admin.alter_user_scram_credentials(users))
        return self

    def stop(self):
        self.admin = None  # or it goes on reconnecting, and says so
        super().stop()

    def allow(self, name, grants):
        _done(self.admin.create_acls([_acl(admin.AclBinding, name, grant) for grant in grants]))
        until(lambda: self._holds(name, grants[-1]))

    def revoke(self, name, grant):
        _done(self.admin.delete_acls([_acl(admin.AclBindingFilter, name, grant)]))
        until(lambda: not self._holds(name, grant))

    def _holds(self, name, grant):
        """The broker learns of a change a moment after the controller confirms it."""
        return self.admin.describe_acls(_acl(admin.AclBindingFilter, name, grant)).result()


def _done(answers):
    for answer in answers.values():
        answer.result()


def _acl(shape, name, grant):
    def constant(word):
        return re.sub(r"(?<=.)([A-Z])", r"_\1", word).upper()

    return shape(
        constant(grant.kind),
        grant.resource.replace("NAME", name).removesuffix("*"),
        "PREFIXED" if grant.resource.endswith("*") else "LITERAL",
        f"User:{grant.role}",
        "*",
        constant(grant.operation),
        "ALLOW",
    )


class SecuredRedis(Redis):
    def __init__(self, folder, authority):
        super().__init__(folder)
        self.tls_port, password = free_port(), secrets.token_hex(12)
        certificate, key = authority.issue(HOST)
        self.settings = {
            "requirepass": password,
            "tls-port": self.tls_port,
            "tls-cert-file": certificate,
            "tls-key-file": key,
            "tls-ca-cert-file": authority.file,
            "tls-auth-clients": "optional",
        }
        self.admin = redis.Redis(HOST, self.port, password=password, decode_responses=True)

    def allow(self, name):
        for role, rules in REDIS_RULES.items():
            filled = [r.replace("NAME", name).replace("PASSWORD", PASSWORDS[role]) for r in rules]
            self.admin.execute_command("ACL", "SETUSER", role, "reset", *filled)
