# The server's image. In npuci's root: docker build -f runners/kubernetes/Dockerfile -t REGISTRY/npuci-server .
FROM python:3.12-slim
RUN apt-get update && apt-get install -y --no-install-recommends git git-lfs openssh-client \
    && rm -rf /var/lib/apt/lists/* && useradd --uid 1000 npuci
COPY pyproject.toml README.md /npuci/
COPY src /npuci/src
COPY docker /npuci/docker
RUN pip install --no-cache-dir '/npuci[server,kubernetes]' && rm -rf /npuci
USER 1000
