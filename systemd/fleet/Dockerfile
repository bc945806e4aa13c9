# From the root of a checkout:
#   docker build -f systemd/fleet/Dockerfile -t gputune:0.1.0 .
#
# NOT RUN with Docker, with the CUDA images below, or on a GPU. The manual says what was.
ARG BUILD_IMAGE=nvidia/cuda:13.0.0-devel-ubuntu24.04
# It has NVRTC. The driver comes from the host.
ARG RUN_IMAGE=nvidia/cuda:13.0.0-runtime-ubuntu24.04

FROM ${BUILD_IMAGE} AS build
RUN apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        cmake dpkg-dev file gcc libc6-dev libcjson-dev libsqlite3-dev libuv1-dev make pkg-config
WORKDIR /source
COPY . .
RUN cmake -S . -B /build -DGPUTUNE_TESTS=OFF \
    && cmake --build /build --parallel "$(nproc)" --target package

FROM ${RUN_IMAGE}
COPY --from=build /build/gputune_*.deb /tmp/
RUN useradd --system --uid 10700 --user-group --home-dir /var/lib/gputune gputune \
    && install -d -o gputune -g gputune /var/lib/gputune /run/gputune \
    && apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends /tmp/gputune_*.deb \
    && rm -rf /tmp/gputune_*.deb /var/lib/apt/lists/*
# "utility" brings NVML.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10700:10700
# The base image has one that prints a banner.
ENTRYPOINT []
CMD ["gputuned"]
