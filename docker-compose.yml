x-service: &service
  build: .
  init: true
  restart: unless-stopped
  volumes:
    - data:/data
  environment: &environment
    # Left empty, a token is made at the first start and shown in the log.
    OPVERIFY_TOKEN: ${OPVERIFY_TOKEN:-}

services:
  # docker compose up
  opverify:
    <<: *service
    ports:
      - "${OPVERIFY_PUBLISH:-127.0.0.1:8000}:8000"

  # docker compose up opverify-gpu (needs the NVIDIA Container Toolkit)
  opverify-gpu:
    <<: *service
    profiles: [gpu]
    ports:
      - "${OPVERIFY_PUBLISH:-127.0.0.1:8000}:8000"
    environment:
      <<: *environment
      # Vulkan comes with "graphics".
      NVIDIA_DRIVER_CAPABILITIES: graphics,compute,utility
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu]

volumes:
  data:
