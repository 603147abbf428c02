# After ./dev package: docker build -f packaging/docker/bridge.Dockerfile -t envd-bridge build/dist
FROM debian:12-slim
COPY envd-bridge_*.deb /tmp/
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates procps qemu-system-x86 qemu-utils /tmp/envd-bridge_*.deb \
 && rm -r /tmp/*.deb /var/lib/apt/lists
ENTRYPOINT ["/usr/bin/envd-bridge"]
