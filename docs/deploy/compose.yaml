# Three brokers, MinIO and a compactor: docker compose -f docs/deploy/compose.yaml up --build
# Clients on the host reach 127.0.0.1:19092-19094, and the console is at http://127.0.0.1:8080.
name: tarn

x-cluster: &cluster
  KAFKA_CONTROLLER_QUORUM_VOTERS: 1@broker-1:9093,2@broker-2:9093,3@broker-3:9093
  KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
  KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
  KAFKA_TARN_HTTP_LISTEN: :8080
  KAFKA_TARN_HTTP_ALLOW_ANONYMOUS: "true" # The port is published on the host's loopback alone.
  KAFKA_URSA_STORAGE_ENABLE: "true"
  KAFKA_URSA_STORAGE_BACKEND_TYPE: S3
  KAFKA_URSA_STORAGE_S3_ENDPOINT: http://minio:9000
  KAFKA_URSA_STORAGE_S3_PATH_STYLE_ACCESS: "true"
  KAFKA_URSA_STORAGE_S3_BUCKET: tarn
  KAFKA_URSA_STORAGE_S3_ACCESS_KEY: &user tarn-demo
  KAFKA_URSA_STORAGE_S3_SECRET_KEY: &password tarn-demo-secret

x-broker: &broker
  <<: *cluster
  KAFKA_PROCESS_ROLES: broker,controller
  KAFKA_LISTENERS: INSIDE://:9092,HOST://:19092,CONTROLLER://:9093
  KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
  KAFKA_TARN_ICEBERG_ADVERTISED_URI: http://127.0.0.1:8080/iceberg # For query engines on the host.
  KAFKA_TARN_ICEBERG_ADVERTISED_S3_ENDPOINT: http://127.0.0.1:9000
  KAFKA_DEFAULT_REPLICATION_FACTOR: "3"
  KAFKA_MIN_INSYNC_REPLICAS: "2"

x-node: &node
  build: {context: ../.., dockerfile: docs/deploy/Dockerfile}
  depends_on: [minio]
  restart: on-failure
  stop_grace_period: 2m

services:
  minio:
    image: minio/minio:RELEASE.2025-01-20T14-49-07Z
    # A folder at the top of MinIO's only drive is a bucket.
    entrypoint: [sh, -c, mkdir -p /data/tarn && exec minio server /data]
    environment: {MINIO_ROOT_USER: *user, MINIO_ROOT_PASSWORD: *password}
    ports: ["127.0.0.1:9000:9000"]
    volumes: ["minio:/data"]

  broker-1:
    <<: *node
    environment:
      <<: *broker
      KAFKA_NODE_ID: "1"
      KAFKA_BROKER_RACK: z1
      KAFKA_ADVERTISED_LISTENERS: INSIDE://broker-1:9092,HOST://127.0.0.1:19092
    ports: ["127.0.0.1:19092:19092", "127.0.0.1:8080:8080"]
    volumes: ["broker-1:/var/lib/tarn"]

  broker-2:
    <<: *node
    environment:
      <<: *broker
      KAFKA_NODE_ID: "2"
      KAFKA_BROKER_RACK: z2
      KAFKA_ADVERTISED_LISTENERS: INSIDE://broker-2:9092,HOST://127.0.0.1:19093
    ports: ["127.0.0.1:19093:19092"]
    volumes: ["broker-2:/var/lib/tarn"]

  broker-3:
    <<: *node
    environment:
      <<: *broker
      KAFKA_NODE_ID: "3"
      KAFKA_BROKER_RACK: z3
      KAFKA_ADVERTISED_LISTENERS: INSIDE://broker-3:9092,HOST://127.0.0.1:19094
    ports: ["127.0.0.1:19094:19092"]
    volumes: ["broker-3:/var/lib/tarn"]

  compactor:
    <<: *node
    command: [compactor]
    environment:
      <<: *cluster
      KAFKA_NODE_ID: "101"
    volumes: ["compactor:/var/lib/tarn"]

volumes: {minio: {}, broker-1: {}, broker-2: {}, broker-3: {}, compactor: {}}
