# The whole stack on one machine, to try it out. See docs/operations/monitoring.md.
# Kafka, Redis and Prometheus have no passwords here, so nothing is published beyond loopback.
name: paynopay

x-paynopay: &paynopay
  build: {context: ../.., dockerfile: ops/container/Dockerfile}
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-worker: &worker
  <<: *paynopay
  environment:
    PAYNOPAY_KAFKA: kafka:19092
    PAYNOPAY_REDIS: redis://redis:6379
    PAYNOPAY_BUNDLES: /var/lib/paynopay/bundles
    PAYNOPAY_METRICS_HOST: 0.0.0.0
    PAYNOPAY_METRICS_PORT: 9464
  stop_grace_period: 30s # to finish the batch and save a checkpoint
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9464/readyz')"]
    interval: 10s
    start_period: 5m

services:
  kafka:
    image: apache/kafka:4.1.1
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,INSIDE://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INSIDE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    volumes: [kafka:/var/lib/kafka/data]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 30s
      start_period: 2m

  redis:
    image: redis:7.4
    restart: unless-stopped
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction]
    volumes: [redis:/data]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s

  worker:
    <<: *worker
    command: [serve, --bundle, /bundle]
    volumes:
      - ${BUNDLE:?set BUNDLE to the absolute path of a bundle}:/bundle:ro
      - bundles:/var/lib/paynopay/bundles
    depends_on:
      kafka: {condition: service_healthy}
      redis: {condition: service_healthy}

  shadow:
    <<: *worker
    profiles: [shadow]
    command: [serve, --shadow, --bundle, /bundle]
    volumes:
      - ${CHALLENGER:-${BUNDLE}}:/bundle:ro
    depends_on:
      worker: {condition: service_healthy}

  # Compose reads the variables of every profile, so these two cannot be required. With none, the
  # service is given an empty file, and says so.
  api:
    <<: *paynopay
    profiles: [api]
    command: [api]
    ports: ["127.0.0.1:8480:8480"]
    environment:
      PAYNOPAY_KAFKA: kafka:19092
      PAYNOPAY_API_HOST: 0.0.0.0
      PAYNOPAY_API_PORT: 8480
      PAYNOPAY_API_TOKENS_FILE: /tokens
    volumes:
      - ${API_TOKENS:-/dev/null}:/tokens:ro
    stop_grace_period: 50s # to drain, and to answer the calls in hand
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8480/readyz')"]
      interval: 10s
      start_period: 1m
    depends_on:
      worker: {condition: service_healthy} # which makes the topics

  connect:
    <<: *paynopay
    profiles: [connect]
    command: [connect, /sources.toml]
    environment:
      PAYNOPAY_KAFKA: kafka:19092
      PAYNOPAY_SCHEMA_REGISTRY: ${SCHEMA_REGISTRY:-}
      PAYNOPAY_METRICS_HOST: 0.0.0.0
      PAYNOPAY_METRICS_PORT: 9465
    volumes:
      - ${SOURCES:-/dev/null}:/sources.toml:ro
    stop_grace_period: 30s
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9465/readyz')"]
      interval: 10s
      start_period: 1m
    depends_on:
      worker: {condition: service_healthy}

  console:
    <<: *paynopay
    command: [console, --bundle, /bundle] # for the policy's time zone
    ports: ["127.0.0.1:8470:8470"]
    environment:
      PAYNOPAY_KAFKA: kafka:19092
      PAYNOPAY_CONSOLE_DIR: /var/lib/paynopay/console
      PAYNOPAY_CONSOLE_HOST: 0.0.0.0
      PAYNOPAY_CONSOLE_PORT: 8470
    volumes:
      - ${BUNDLE}:/bundle:ro
      - console:/var/lib/paynopay/console
    depends_on:
      worker: {condition: service_healthy} # which makes the topics

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ../prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:12.3.1
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set GRAFANA_PASSWORD, for Grafana's user admin}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/operations.json
      # Left alone, each of these makes Grafana or its pages call another host.
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_ANALYTICS_FEEDBACK_LINKS_ENABLED: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PLUGIN_ADMIN_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
      GF_SNAPSHOTS_EXTERNAL_ENABLED: "false"
    volumes:
      - ../grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ../grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ../grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana

volumes:
  bundles:
  console:
  grafana:
  kafka:
  prometheus:
  redis:
