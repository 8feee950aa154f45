# From the repository's root:
#   docker build -f deploy/Dockerfile -t ncg .
#   docker build -f deploy/Dockerfile -t ncg:gpu --target gpu .
FROM python:3.14-slim AS base
ENV PIP_NO_CACHE_DIR=1 NCG_BUNDLE=/bundle
EXPOSE 50051 9090
# The server refuses this host until it is given a token or a client authority.
ENTRYPOINT ["ncg", "serve", "--host", "0.0.0.0", "--metrics-port", "9090"]

# The CUDA libraries come as wheels, and the NVIDIA Container Toolkit supplies the driver.
FROM base AS gpu
RUN --mount=target=/source,rw pip install "/source[gpu]"
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
ENTRYPOINT ["ncg", "serve", "--host", "0.0.0.0", "--metrics-port", "9090", "--device", "cuda"]
USER 65532

FROM base AS cpu
RUN --mount=target=/source,rw pip install /source
USER 65532
