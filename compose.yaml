# For development and trials: see docs/deployment.md. `./dev up` starts only kafka, postgres and redis.
services:
  worker:
    build: .
    command: run --create-topics
    # Each replica gets a free port: `docker compose port worker 9464` names it.
    ports: ['127.0.0.1::9464']
    environment:
      DATABASE_URL: postgres://postgres:postgres@postgres:5432/postgres
      KAFKA_BROKERS: kafka:19092
      REDIS_URL: redis://redis:6379
      ADMIN_TOKEN: ${ADMIN_TOKEN:-}
    depends_on:
      kafka: { condition: service_healthy }
      postgres: { condition: service_healthy }
      redis: { condition: service_healthy }
    restart: unless-stopped
    stop_grace_period: 30s

  kafka:
    image: apache/kafka:4.2.0
    ports: ['127.0.0.1:${KAFKA_PORT:-9092}:9092']
    volumes: ['kafka:/var/lib/kafka/data']
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,INTERNAL://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:${KAFKA_PORT:-9092},INTERNAL://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_LOG_RETENTION_MS: -1
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: 'false'
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: 2
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_GROUP_MIN_SESSION_TIMEOUT_MS: 500
    healthcheck:
      test: /opt/kafka/bin/kafka-broker-api-versions.sh --bootstrap-server localhost:19092
      interval: 10s
      timeout: 20s
      retries: 12

  postgres:
    image: postgres:17
    command: postgres -c max_connections=300 -c shared_buffers=256MB -c max_wal_size=4GB
    shm_size: 256m
    ports: ['127.0.0.1:${POSTGRES_PORT:-5432}:5432']
    volumes: ['postgres:/var/lib/postgresql/data']
    environment:
      POSTGRES_PASSWORD: postgres
      POSTGRES_INITDB_ARGS: --encoding=UTF8 --locale=C.UTF-8
    healthcheck:
      test: pg_isready -h 127.0.0.1 -U postgres
      interval: 2s
      retries: 30

  redis:
    image: redis:7
    ports: ['127.0.0.1:${REDIS_PORT:-6379}:6379']
    volumes: ['redis:/data']
    healthcheck:
      test: redis-cli ping
      interval: 2s
      retries: 30

  prometheus:
    image: prom/prometheus:v3.5.0
    profiles: [monitoring]
    ports: ['127.0.0.1:${PROMETHEUS_PORT:-9090}:9090']
    volumes: ['./ops/prometheus:/etc/prometheus:ro']

  grafana:
    image: grafana/grafana:12.1.0
    profiles: [monitoring]
    ports: ['127.0.0.1:${GRAFANA_PORT:-3000}:3000']
    volumes:
      - ./ops/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./ops/grafana/dashboards:/var/lib/grafana/dashboards:ro
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: 'true'
    depends_on: [prometheus]

volumes:
  kafka:
  postgres:
  redis:
