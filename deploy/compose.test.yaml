# Afterword with a scripted model, for testing a frontend. It keeps nothing. See docs/operations.md.
name: afterword-test

x-build: &build
  context: ..
  dockerfile: deploy/Dockerfile
  args:
    BUILD_IMAGE: ${BUILD_IMAGE:-rust:1.95-bookworm}
    RUNTIME_IMAGE: ${RUNTIME_IMAGE:-debian:bookworm-slim}

services:
  model:
    build:
      <<: *build
      target: scripted-model
    init: true

  afterword:
    build:
      <<: *build
      target: afterword
    tmpfs: ["/data:uid=65532,gid=65532,mode=700"]
    environment:
      AFTERWORD_BOOTSTRAP_TOKEN: ${AFTERWORD_BOOTSTRAP_TOKEN:?give it the token that your tests send}
      AFTERWORD_MODEL: scripted
      AFTERWORD_MODEL_URL: http://model:8080/v1
      AFTERWORD_RECALL__MODEL: none
      AFTERWORD_AUTO_TITLE: "false"
      AFTERWORD_LEARNING__SECOND_OPINION: "false"
      AFTERWORD_LEARNING__REVIEW_EVERY_TURNS: 0
      AFTERWORD_LEARNING__REVIEW_EVERY_TOOL_STEPS: 0
      AFTERWORD_LEARNING__REVIEW_AFTER_QUIET_SECS: 0
    ports: ["${SESSION_1_PORT:-127.0.0.1:7433}:7433"]
    depends_on: [model]
