# A standalone cluster with an S3 store, on one machine.
#
#   docker compose run --rm --build demo      trains the demo on the cluster, into s3a://pmivec/demo
#   docker compose up -d --scale worker=4
#
# tests/test_cluster.py starts these same commands as plain processes, through the PMIVEC_* variables.
name: pmivec

x-s3-keys: &s3-keys # for this loopback demo only
  AWS_ACCESS_KEY_ID: ${PMIVEC_S3_KEY:-pmivec}
  AWS_SECRET_ACCESS_KEY: ${PMIVEC_S3_SECRET:-pmivec-demo-secret}

x-spark: &spark
  build: .
  init: true
  environment:
    <<: *s3-keys
    AWS_REGION: us-east-1
    AWS_ENDPOINT_URL: http://${PMIVEC_S3_HOST:-s3}:${PMIVEC_S3_PORT:-8333}
    AWS_EC2_METADATA_DISABLED: "true"

x-health: &health
  interval: 5s
  timeout: 3s
  retries: 24

services:
  master:
    <<: *spark
    command: >-
      spark-class org.apache.spark.deploy.master.Master
      --host ${PMIVEC_MASTER_HOST:-master} --port ${PMIVEC_MASTER_PORT:-7077}
      --webui-port ${PMIVEC_MASTER_UI_PORT:-8080} --properties-file conf/master.conf
    ports:
      - 127.0.0.1:${PMIVEC_MASTER_UI_PORT:-8080}:${PMIVEC_MASTER_UI_PORT:-8080}
    healthcheck:
      <<: *health
      test: curl -fs http://${PMIVEC_MASTER_HOST:-master}:${PMIVEC_MASTER_UI_PORT:-8080}/json/

  worker:
    <<: *spark
    command: >-
      spark-class org.apache.spark.deploy.worker.Worker
      --cores ${PMIVEC_WORKER_CORES:-1} --memory ${PMIVEC_WORKER_MEMORY:-2g}
      --webui-port ${PMIVEC_WORKER_UI_PORT:-8081} --work-dir ${PMIVEC_WORK_DIR:-/tmp/work}
      spark://${PMIVEC_MASTER_HOST:-master}:${PMIVEC_MASTER_PORT:-7077}
    deploy:
      replicas: 2
    depends_on:
      master: { condition: service_healthy }
    healthcheck:
      <<: *health
      test: curl -fs http://${PMIVEC_WORKER_HOST:-$$(hostname)}:${PMIVEC_WORKER_UI_PORT:-8081}/json/

  s3:
    image: chrislusf/seaweedfs:4.18
    entrypoint: [weed]
    environment: *s3-keys
    command: >-
      server -s3 -dir=${PMIVEC_S3_DIR:-/data} -ip=${PMIVEC_S3_HOST:-s3} -ip.bind=${PMIVEC_S3_HOST:-s3}
      -s3.port=${PMIVEC_S3_PORT:-8333} -s3.port.iceberg=0 -master.port=${PMIVEC_S3_MASTER_PORT:-9333}
      -volume.port=${PMIVEC_S3_VOLUME_PORT:-9340} -filer.port=${PMIVEC_S3_FILER_PORT:-8888}
      -master.volumeSizeLimitMB=512 -volume.max=64 -master.telemetry=false
    ports:
      - 127.0.0.1:${PMIVEC_S3_PORT:-8333}:${PMIVEC_S3_PORT:-8333}
    volumes:
      - s3-data:/data
    healthcheck:
      <<: *health
      test: curl -fs http://${PMIVEC_S3_HOST:-s3}:${PMIVEC_S3_PORT:-8333}/healthz

  bucket:
    <<: *spark
    profiles: [demo]
    command:
      - python
      - -c
      - >-
        import os, pyarrow.fs as fs;
        fs.S3FileSystem(endpoint_override=os.environ['AWS_ENDPOINT_URL'], allow_bucket_creation=True).create_dir('pmivec')
    depends_on:
      s3: { condition: service_healthy }

  demo:
    <<: *spark
    profiles: [demo]
    command: >-
      spark-submit --master spark://${PMIVEC_MASTER_HOST:-master}:${PMIVEC_MASTER_PORT:-7077}
      --properties-file conf/compose.conf jobs/demo.py --out s3a://pmivec/demo
    depends_on:
      bucket: { condition: service_completed_successfully }
      worker: { condition: service_healthy }

volumes:
  s3-data:
