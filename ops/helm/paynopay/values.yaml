# See docs/operations/kubernetes.md.

# Built from ops/container/Dockerfile, such as registry.example/paynopay:0.13.0.
image: ""
imagePullSecrets: [] # names of Secrets

kafka: "" # the brokers, as HOST:PORT,…
name: paynopay # prefixes the topics, the group and the keys
logFormat: json
# For every part, beneath its own.
env: {} # PAYNOPAY_PARTITIONS: 16
secretFiles: {} # PAYNOPAY_KAFKA_CA_FILE: {name: bank-ca, key: ca.pem}

# A ReadWriteMany folder of bundles, which workers do not need. With `auto` it is mounted if
# anything here is set, if a `bundle` below names a folder in it, or if the release has its claim.
bundles:
  enabled: auto # or true, or false
  existingClaim: ""
  storageClass: ""
  size: "" # 1Gi

# Each part, from `worker` to `backup`, also takes these:
#   image: ""         in place of the one above
#   args: []          more options of its command
#   env: {}           PAYNOPAY_KAFKA_USERNAME: worker
#   secretEnv: {}     PAYNOPAY_REDIS: {name: redis, key: url}
#   secretFiles: {}   PAYNOPAY_KAFKA_PASSWORD_FILE: {name: kafka, key: password}
#   serviceAccountName, podAnnotations, podLabels, nodeSelector, tolerations and affinity

worker:
  replicas: 2 # more than one for each partition would be idle
  redis: "" # a URL with no password
  # What it starts with. Give one of these three.
  policy: "" # a policy's text, for rules with no model: --set-file worker.policy=policy.toml
  bundlePath: "" # a folder within the image
  bundle: "" # a folder within `bundles`
  strategy: RollingUpdate # or Recreate, for an upgrade that says to stop all workers first
  resources:
    requests: {cpu: "1", memory: 1536Mi} # for a full cache of accounts

shadow:
  enabled: false
  replicas: 1
  redis: "" # by default worker.redis
  # The challenger, given as for a worker.
  policy: ""
  bundlePath: ""
  bundle: ""
  strategy: Recreate # so that two challengers never share its partitions
  resources:
    requests: {cpu: "1", memory: 1536Mi}

# It needs PAYNOPAY_API_TOKENS_FILE or PAYNOPAY_API_CLIENT_CA_FILE, in `secretFiles`.
api:
  enabled: false
  replicas: 2
  strategy: RollingUpdate
  resources:
    requests: {cpu: 500m, memory: 512Mi}

connect:
  enabled: false
  replicas: 1 # more are standbys, unless the sources are co_partitioned
  sources: "" # the sources file's text: --set-file connect.sources=sources.toml
  strategy: RollingUpdate # or Recreate, to change co_partitioned
  resources:
    requests: {cpu: "1", memory: 512Mi}

console:
  enabled: false
  timeZone: UTC # give the policy's
  # A viewer, who is added while there are no users. Not needed with PAYNOPAY_CONSOLE_GROUPS.
  firstUser:
    name: ""
    password: {} # {name: console, key: password}
  # Its users and its index. SQLite needs a block device, not NFS.
  storage:
    existingClaim: ""
    storageClass: ""
    size: 10Gi
  resources:
    requests: {cpu: 250m, memory: 1Gi}

# Give it an operator's users of Kafka and Redis.
backup:
  enabled: false
  schedule: "0 2 * * *"
  timeZone: Etc/UTC
  keep: 14 # files
  redis: "" # by default worker.redis
  storage:
    existingClaim: ""
    storageClass: ""
    size: 20Gi
  resources:
    requests: {cpu: 250m, memory: 1Gi}

# PodMonitors, for the Prometheus Operator.
monitoring:
  enabled: false
  labels: {} # by which your Prometheus selects monitors and rules
  rules: "" # --set-file monitoring.rules=ops/prometheus/alerts.yml
  tlsConfig: {} # the operator's, under `api` or `console`, for one that has a certificate

# Denies all traffic but DNS and what is listed here.
networkPolicy:
  enabled: false
  # Lists of peers, such as {namespaceSelector: {matchLabels: {team: payments}}}.
  prometheus: []
  apiCallers: []
  consoleUsers: []
  egress: [] # rules that reach Kafka, Redis, and any registry or token endpoint
