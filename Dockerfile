# One image for the master, the workers and the driver, so that all have the same Python and pmivec.
FROM python:3.11-slim-bookworm

RUN apt-get update \
    && apt-get install -y --no-install-recommends curl openjdk-17-jre-headless procps \
    && rm -rf /var/lib/apt/lists/*

SHELL ["/bin/bash", "-o", "pipefail", "-c"]
WORKDIR /opt/pmivec
COPY pyproject.toml README.md ./
COPY pmivec_spark pmivec_spark
ENV SPARK_HOME=/usr/local/lib/python3.11/site-packages/pyspark
RUN pip install --no-cache-dir ".[all]" \
    && pmivec jars --delta --s3 | tr , '\n' | xargs -I{} mv {} "$SPARK_HOME/jars/" \
    && rm -rf /root/.cache
COPY jobs jobs
COPY conf conf

RUN useradd --create-home --uid 185 spark
USER spark
