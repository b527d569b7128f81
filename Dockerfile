FROM python:3.11-slim-bookworm

# lavapipe is the software adapter. NVIDIA's Vulkan driver, mounted at run time, needs libEGL and libXext.
# Node.js runs Tint, the browsers' WGSL compiler, which npm fetches.
RUN apt-get update \
    && apt-get install -y --no-install-recommends mesa-vulkan-drivers libvulkan1 libegl1 libxext6 nodejs npm \
    && rm -rf /var/lib/apt/lists/*

COPY . /src
RUN python -m venv /opt/opverify \
    && /opt/opverify/bin/pip install --no-cache-dir -c /src/constraints.txt /src \
    && useradd --uid 10001 --create-home opverify \
    && install -d -o opverify -m 700 /data

USER opverify
ENV PATH=/opt/opverify/bin:$PATH OPVERIFY_DATA_DIR=/data OPVERIFY_HOST=0.0.0.0 OPVERIFY_PORT=8000 OPVERIFY_TINT=required
RUN opverify setup && npm cache clean --force
# Shows that the image works, and leaves the oracle's loops compiled in the user's cache.
RUN opverify check --op Resize --no-store

VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=30s --timeout=5s --start-period=20s \
    CMD ["python", "-c", "import os, urllib.request as u; u.urlopen(f'http://127.0.0.1:{os.environ[\"OPVERIFY_PORT\"]}/healthz')"]
CMD ["opverify", "serve"]
