x-service: &service
  build: .
  init: true
  restart: unless-stopped
  volumes:
    - data:/data
  environment: &environment
    # Left empty, a token is made at the first start and shown in the log.
    OPVERIFY_TOKEN: ${OPVERIFY_TOKEN:-}

x-nvidia: &nvidia
  # With only the reservation below, some toolkits mount CUDA but not the Vulkan driver.
  runtime: nvidia
  deploy:
    resources:
      reservations:
        devices:
          - driver: nvidia
            count: all
            capabilities: [gpu]

x-nvidia-environment: &nvidia-environment
  NVIDIA_VISIBLE_DEVICES: all
  # Vulkan comes with "graphics".
  NVIDIA_DRIVER_CAPABILITIES: graphics,compute,utility
  # The image has lavapipe too, which must not stand in for a GPU that is missing.
  OPVERIFY_REQUIRE_GPU: "true"

services:
  # docker compose up
  opverify:
    <<: *service
    ports:
      - "${OPVERIFY_PUBLISH:-127.0.0.1:8000}:8000"

  # docker compose up opverify-gpu (needs the NVIDIA Container Toolkit)
  opverify-gpu:
    <<: [*nvidia, *service]
    profiles: [gpu]
    ports:
      - "${OPVERIFY_PUBLISH:-127.0.0.1:8000}:8000"
    environment:
      <<: [*nvidia-environment, *environment]

  # docker compose up fleet-server worker
  fleet-server:
    <<: *service
    profiles: [fleet, fleet-gpu]
    depends_on: &after-credentials
      credentials:
        condition: service_completed_successfully
    ports:
      - "${OPVERIFY_PUBLISH:-127.0.0.1:8000}:8000"
      - "${OPVERIFY_PUBLISH_FLEET:-127.0.0.1:8786}:8786"
    volumes:
      - data:/data
      - credentials:/credentials:ro
    environment:
      <<: *environment
      OPVERIFY_FLEET: 0.0.0.0:8786
      OPVERIFY_CREDENTIALS: /credentials/fleet

  # Each is named after its container. OPVERIFY_REPLICAS says how many there are.
  worker: &worker
    build: .
    init: true
    restart: unless-stopped
    profiles: [fleet]
    depends_on: *after-credentials
    command: [opverify, worker, "fleet-server:8786", --credentials, /credentials/fleet]
    volumes:
      - credentials:/credentials:ro
    # The image's check is for a server.
    healthcheck:
      disable: true
    deploy:
      replicas: ${OPVERIFY_REPLICAS:-2}

  # docker compose up fleet-server worker-gpu
  worker-gpu:
    <<: [*nvidia, *worker]
    profiles: [fleet-gpu]
    environment: *nvidia-environment

  credentials:
    build: .
    profiles: [fleet, fleet-gpu]
    # A new volume takes its owner from the image's folder at that place.
    volumes:
      - credentials:/data
    command: [sh, -c, "test -d /data/fleet || opverify credentials /data/fleet"]

volumes:
  credentials:
  data:
