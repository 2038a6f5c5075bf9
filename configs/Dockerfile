# From the repository's root: docker build -f configs/Dockerfile -t scorefleet .
FROM python:3.12-slim

# Triton builds its launchers with a C compiler, and KubeRay's probes use wget.
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev wget && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml README.md LICENSE NOTICE /source/
COPY engine /source/engine
COPY kernels /source/kernels
# Any release from 2.52 on. Give the same as `rayVersion` in rayjob.yaml.
ARG RAY_VERSION=2.61.0
RUN pip install --no-cache-dir '/source[meteor]' "ray[default]==$RAY_VERSION"

RUN useradd --create-home --uid 1000 scorefleet
USER scorefleet
WORKDIR /home/scorefleet
ENV RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled: RAY_ENABLE_UV_RUN_RUNTIME_ENV=0
# With this file, Ray's head does not ask the clouds' metadata services who it is.
RUN echo '{}' > ray_bootstrap_config.yaml
