FROM python:3.13-slim
COPY --chmod=755 envd-linux-amd64 /usr/bin/envd
