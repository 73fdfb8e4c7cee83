# See docs/operations/kubernetes.md.

# Built from ops/container/Dockerfile, such as registry.example/paynopay:0.12.0.
image: ""
imagePullSecrets: [] # names of Secrets

kafka: "" # the brokers, as HOST:PORT,…
name: paynopay # prefixes the topics, the group and the keys
logFormat: json

# The folder of bundles. Every worker reads and writes it, so it must be ReadWriteMany.
bundles:
  existingClaim: ""
  storageClass: ""
  size: 1Gi

worker:
  replicas: 2 # more than one for each partition would be idle
  redis: "" # a URL with no password
  # Give one of these two.
  bundle: "" # a folder within `bundles`
  policy: "" # a policy's text, for rules with no model: --set-file worker.policy=policy.toml
  args: [] # more options of `paynopay serve`
  env: {} # PAYNOPAY_KAFKA_USERNAME: worker
  secretEnv: {} # PAYNOPAY_REDIS: {name: redis, key: url}
  secretFiles: {} # PAYNOPAY_KAFKA_PASSWORD_FILE: {name: kafka, key: password}
  strategy: RollingUpdate # or Recreate, for an upgrade that says to stop all workers first
  resources:
    requests: {cpu: "1", memory: 1536Mi} # for a full cache of accounts
  serviceAccountName: ""
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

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
  args: []
  env: {}
  secretEnv: {}
  secretFiles: {}
  resources:
    requests: {cpu: 250m, memory: 1Gi}
  serviceAccountName: ""
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
