# A cluster on PostgreSQL. docs/operations.md says how to start it.
name: afterword

x-afterword: &afterword
  build:
    context: ..
    dockerfile: deploy/Dockerfile
    target: afterword
    args:
      BUILD_IMAGE: ${BUILD_IMAGE:-rust:1.95-bookworm}
      RUNTIME_IMAGE: ${RUNTIME_IMAGE:-debian:bookworm-slim}
  restart: unless-stopped
  # It reaps what MCP servers leave behind.
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 40s

x-common: &common
  AFTERWORD_LOG_FORMAT: json
  AFTERWORD_TIMEOUTS__SHUTDOWN_GRACE_SECS: 30
  AFTERWORD_OTLP_ENDPOINT: ${AFTERWORD_OTLP_ENDPOINT:-}
  AFTERWORD_WORKER_SECRET: ${AFTERWORD_WORKER_SECRET:?give it a secret of its own, such as the output of openssl rand -hex 32}

x-writer: &writer
  <<: *common
  AFTERWORD_CLUSTER_SECRET: ${AFTERWORD_CLUSTER_SECRET:?give it a secret of its own, such as the output of openssl rand -hex 32}

x-node: &node
  <<: *writer
  AFTERWORD_ROLE: session
  AFTERWORD_STORE: store:7433
  AFTERWORD_WORKERS: worker:7433
  AFTERWORD_LEARNING__SECOND_OPINION: ${AFTERWORD_LEARNING__SECOND_OPINION:-true}
  AFTERWORD_INTERNAL_LISTEN: 0.0.0.0:7436
  AFTERWORD_BOOTSTRAP_TOKEN: ${AFTERWORD_BOOTSTRAP_TOKEN:?give it a secret of its own, such as the output of openssl rand -hex 32}

services:
  postgres:
    image: ${POSTGRES_IMAGE:-postgres:17-bookworm}
    restart: unless-stopped
    environment:
      POSTGRES_USER: afterword
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?give it a secret of its own, such as the output of openssl rand -hex 32}
    volumes: ["postgres:/var/lib/postgresql/data"]
    networks: [database]
    healthcheck:
      # Over TCP, which the server that sets the database up does not open.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, afterword]
      interval: 2s
      start_period: 60s

  store:
    <<: *afterword
    environment:
      <<: *writer
      AFTERWORD_ROLE: transcript
      AFTERWORD_DATABASE_URL: postgres://afterword@postgres/afterword
      PGPASSWORD: ${POSTGRES_PASSWORD}
      AFTERWORD_RECALL__MODEL: ${AFTERWORD_RECALL__MODEL:-}
      HF_ENDPOINT: ${HF_ENDPOINT:-}
    # For the embedding model, which it downloads once.
    volumes: ["store:/data"]
    networks: [default, database]
    depends_on:
      postgres: { condition: service_healthy }

  worker:
    <<: *afterword
    deploy: { replicas: 2 }
    environment:
      <<: *common
      AFTERWORD_ROLE: worker
      AFTERWORD_STORE: store:7433
      AFTERWORD_MODEL: ${AFTERWORD_MODEL:-}
      AFTERWORD_MODEL_URL: ${AFTERWORD_MODEL_URL:-}
      AFTERWORD_MODEL_KEY: ${AFTERWORD_MODEL_KEY:-}
      AFTERWORD_REVIEW_MODE: ${AFTERWORD_REVIEW_MODE:-}
      AFTERWORD_CONTEXT_WINDOW: ${AFTERWORD_CONTEXT_WINDOW:-}
      ANTHROPIC_API_KEY: ${ANTHROPIC_API_KEY:-}
      OPENAI_API_KEY: ${OPENAI_API_KEY:-}
      OPENROUTER_API_KEY: ${OPENROUTER_API_KEY:-}
    depends_on: [store]

  session-1:
    <<: *afterword
    environment:
      <<: *node
      AFTERWORD_NODE_NAME: session-1
    ports: ["${SESSION_1_PORT:-127.0.0.1:7433}:7433"]
    depends_on: [store, worker]

  session-2:
    <<: *afterword
    environment:
      <<: *node
      AFTERWORD_NODE_NAME: session-2
    ports: ["${SESSION_2_PORT:-127.0.0.1:7434}:7433"]
    depends_on: [store, worker]

networks:
  database: { internal: true }

volumes:
  postgres:
  store:
