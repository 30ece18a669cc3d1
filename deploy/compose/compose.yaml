# The whole system on one host. docs/deployment.md shows how to write the secrets to .env.
name: streamad

x-streamad: &streamad
  build: {context: ../.., dockerfile: deploy/Dockerfile}
  environment:
    PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    STREAMAD_REVIEW__TOKEN: ${REVIEW_TOKEN:?set it in .env}
  volumes: [./streamad.toml:/data/streamad.toml:ro]
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  init: true
  restart: unless-stopped
  stop_grace_period: 60s  # a worker delivers what it holds, and commits
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8470/healthz')"]
    interval: 15s
    start_period: 60s

services:
  worker:
    <<: *streamad
    command: [run]
    deploy: {replicas: 2}
    depends_on:
      topics: {condition: service_completed_successfully}
      postgres: {condition: service_healthy}

  # Gives analysts one address, however many workers there are.
  review:
    <<: *streamad
    command: [review]
    ports: ["127.0.0.1:8470:8470"]
    depends_on:
      worker: {condition: service_healthy}  # the first worker makes the pipeline

  kafka:
    image: &kafka apache/kafka:4.1.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: STACK
      KAFKA_LISTENERS: STACK://:29092,HOST://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: STACK://kafka:29092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: STACK:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    ports: ["127.0.0.1:9092:9092"]
    volumes: [kafka:/var/lib/kafka/data]
    restart: unless-stopped
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:29092", --list]
      start_period: 60s

  # streamad makes no topics. The source's partitions limit the number of useful workers.
  topics:
    image: *kafka
    command:
      - sh
      - -ec
      - |
        for topic in transactions alerts verdicts dead-letters; do
          /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:29092 \
            --create --if-not-exists --partitions 8 --topic "$$topic"
        done
    depends_on:
      kafka: {condition: service_healthy}

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: streamad
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: [postgres:/var/lib/postgresql/data]
    restart: unless-stopped
    healthcheck:
      # Over TCP, since the server that sets up a new database answers on the socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, streamad]
      interval: 5s
      start_period: 60s

  prometheus:
    image: prom/prometheus:v3.5.0
    secrets: [review_token]
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../monitoring/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.3.1
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it in .env}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/streamad.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/datasources.yml:/etc/grafana/provisioning/datasources/streamad.yml:ro
      - ./grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/streamad.yml:ro
      - ../monitoring/dashboard.json:/etc/grafana/dashboards/streamad.json:ro
      - grafana:/var/lib/grafana
    restart: unless-stopped

secrets:
  review_token: {environment: REVIEW_TOKEN}

volumes:
  kafka:
  postgres:
  prometheus:
  grafana:
