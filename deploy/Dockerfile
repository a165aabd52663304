# One image for the scheduler, the workers and the driver, so that their versions agree.
# From the checkout: docker build -f deploy/Dockerfile -t riskgraph:local .
FROM python:3.11-slim-bookworm AS build
WORKDIR /source
COPY pyproject.toml README.md ./
COPY pipeline pipeline
RUN python -m venv /opt/riskgraph && /opt/riskgraph/bin/pip install --no-cache-dir ".[s3]"

FROM python:3.11-slim-bookworm
COPY --from=build /opt/riskgraph /opt/riskgraph
COPY deploy/dask.yaml /etc/dask/riskgraph.yaml
ENV PATH=/opt/riskgraph/bin:$PATH HOME=/tmp
RUN useradd --uid 10001 --no-create-home riskgraph
USER 10001:10001
WORKDIR /study
ENTRYPOINT ["riskgraph"]
CMD ["--help"]
