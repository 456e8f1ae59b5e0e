# `docker compose up`, then open http://127.0.0.1:3000 for Grafana, or port 9465 for the console.
# docs/operations.md lists the variables.
name: firstsight

x-firstsight: &firstsight
  build: {context: ., dockerfile: deploy/Dockerfile}
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-health: &health
  interval: 5s
  timeout: 15s
  start_period: 2m

services:
  kafka:
    image: apache/kafka:4.4.0
    hostname: kafka
    scale: ${LOCAL_KAFKA:-1}
    ports: ["127.0.0.1:${KAFKA_PORT:-9092}:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      CLUSTER_ID: IOrOxnZvWo2QbmvU7ZBTCw
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      # A client goes on to the address that its listener advertises, so the host and the other
      # containers each need their own.
      KAFKA_LISTENERS: HOST://:9092,STACK://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:${KAFKA_PORT:-9092},STACK://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,STACK:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: STACK
      # The defaults ask for three brokers. With one, groups and transactions would never start.
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    healthcheck:
      <<: *health
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:19092"]
      interval: 15s  # Each check starts a JVM.
    restart: unless-stopped

  dataset:
    <<: *firstsight
    command: [dataset, demo, --out, /demo]
    volumes: ["demo:/demo"]

  train:
    <<: *firstsight
    command: train "/data/${TRAIN_FILE:-train.csv}" --out /model/firstsight.model ${TRAIN_OPTIONS:-}
    volumes: ["${DATA_DIR:-demo}:/data:ro", "model:/model"]
    depends_on:
      dataset: {condition: service_completed_successfully}

  worker:
    <<: *firstsight
    command: [run]
    environment:
      FIRSTSIGHT_SHARDS: ${SHARDS:-}
      FIRSTSIGHT_MODEL: /model/firstsight.model
      FIRSTSIGHT_BROKERS: ${BROKERS:-kafka:19092}
      FIRSTSIGHT_START_AFRESH: ${START_AFRESH:-false}
    env_file: &settings
      - {path: deploy/kafka.env, required: false, format: raw}  # Raw keeps a password's $.
    volumes: ["${DATA_DIR:-demo}:/data:ro", "model:/model:ro"]
    # Not /readyz: that waits for the input topic, which the replay creates.
    healthcheck:
      <<: *health
      test:
        - CMD
        - python
        - -c
        - |
          from urllib.request import ProxyHandler, build_opener
          build_opener(ProxyHandler({})).open("http://127.0.0.1:9464/healthz")
    stop_grace_period: 30s
    restart: unless-stopped
    depends_on:
      kafka: {condition: service_healthy}
      train: {condition: service_completed_successfully}

  # In a container it has to listen on every interface, and so it needs a password. If none is
  # given it makes one, which `docker compose exec console cat password` shows.
  console:
    <<: *firstsight
    entrypoint: [sh, -c]
    command:
      - |
        set -e
        if [ -z "$$FIRSTSIGHT_CONSOLE_PASSWORD" ]; then
          [ -s password ] || python -c 'import secrets; print(secrets.token_hex(12))' > password
          export FIRSTSIGHT_CONSOLE_PASSWORD="$$(cat password)"
        fi
        exec firstsight console
    environment:
      FIRSTSIGHT_BROKERS: ${BROKERS:-kafka:19092}
      FIRSTSIGHT_CONSOLE_HOST: 0.0.0.0
      FIRSTSIGHT_CONSOLE_PASSWORD: ${CONSOLE_PASSWORD:-}
    env_file: *settings
    ports: ["127.0.0.1:${CONSOLE_PORT:-9465}:9465"]
    volumes: ["${DATA_DIR:-demo}:/data:ro"]
    restart: unless-stopped

  # It writes to the Kafka above and never to BROKERS, so no demo row reaches a real cluster.
  replay:
    <<: *firstsight
    scale: ${LOCAL_KAFKA:-1}
    init: true  # As process 1, a program that does not handle SIGTERM would ignore it.
    command: >-
      replay "/data/${STREAM_FILE:-stream.csv}" --brokers kafka:19092
      --rate ${REPLAY_RATE:-100} --partitions ${PARTITIONS:-1} ${REPLAY_OPTIONS:-}
    volumes: ["${DATA_DIR:-demo}:/data:ro"]
    depends_on:
      worker: {condition: service_healthy}
      grafana: {condition: service_healthy}

  prometheus:
    image: prom/prometheus:v3.5.0
    command: [--config.file=/etc/prometheus/compose.yml, --storage.tsdb.path=/prometheus]
    environment:
      CONSOLE_URL: http://127.0.0.1:${CONSOLE_PORT:-9465}
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]
    volumes: ["./deploy/prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:9090/-/ready"]
    restart: unless-stopped

  alertmanager:
    image: prom/alertmanager:v0.28.1
    command:
      - --config.file=/etc/firstsight/alertmanager.yml
      - --storage.path=/alertmanager
      - --cluster.listen-address=  # There is only one.
    configs: [{source: alertmanager, target: /etc/firstsight/alertmanager.yml}]
    ports: ["127.0.0.1:${ALERTMANAGER_PORT:-9093}:9093"]
    volumes: ["alertmanager:/alertmanager"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.4.3
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]
    volumes:
      - ./deploy/grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./deploy/grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
    environment:
      # There is no account and so no password. Whoever reaches the port may look, and no more.
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/firstsight.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:3000/api/health"]
    restart: unless-stopped
    depends_on:
      prometheus: {condition: service_healthy}

configs:
  # It is here because Alertmanager reads no variables. With no address, alerts are only listed.
  alertmanager:
    content: |
      route:
        receiver: webhook
        group_by: [alertname, job]
        group_wait: 5s
        group_interval: 30s
      receivers:
        - name: webhook
          webhook_configs: [${ALERT_WEBHOOK_URL:+url: "${ALERT_WEBHOOK_URL}"}]

volumes:
  alertmanager:
  demo:
  kafka:
  model:
  prometheus:
