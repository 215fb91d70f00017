# A server and JupyterLab. `docker compose up` prints the link to open.
# `docker compose --profile cluster up` adds a server at sc://localhost:15003, with two workers.
name: deltawire

x-cluster: &cluster
  profiles: [cluster]
  build:
    context: .
    dockerfile: docker/server.Dockerfile
  depends_on:
    cluster-secret:
      condition: service_completed_successfully
  volumes:
    - data:/data
    - secret:/secret:ro
  restart: unless-stopped

services:
  server:
    build:
      context: .
      dockerfile: docker/server.Dockerfile
    ports:
      - "127.0.0.1:15002:15002"
      - "127.0.0.1:4040:4040"
    volumes:
      - data:/data
    # The server gives running statements 30 seconds to finish.
    stop_grace_period: 35s

  playground:
    build:
      context: .
      dockerfile: docker/playground.Dockerfile
    depends_on:
      server:
        condition: service_healthy
    environment:
      SPARK_REMOTE: sc://server:15002
      PLAYGROUND_CSV: ${PLAYGROUND_CSV:-}
      PLAYGROUND_EVENTS: ${PLAYGROUND_EVENTS:-}
    ports:
      - "127.0.0.1:8888:8888"
    volumes:
      - data:/data
      - notebooks:/playground

  cluster-secret:
    <<: *cluster
    depends_on: []
    user: root
    command:
      - sh
      - -ec
      - test -s /secret/cluster || head -c 32 /dev/urandom | base64 > /secret/cluster
    volumes:
      - secret:/secret
    restart: "no"

  scheduler:
    <<: *cluster
    command: [deltawire, scheduler, "--listen=0.0.0.0:50050", --cluster-secret=/secret/cluster]
    volumes:
      - secret:/secret:ro
    healthcheck:
      disable: true

  worker:
    <<: *cluster
    command:
      - deltawire
      - worker
      - --scheduler=http://scheduler:50050
      - --listen=0.0.0.0:50051
      - --cluster-secret=/secret/cluster
      - --memory-limit=2GB
    deploy:
      replicas: 2
    healthcheck:
      disable: true

  cluster-server:
    <<: *cluster
    command:
      - deltawire
      - serve
      - --listen=0.0.0.0:15002
      - --warehouse=/data/warehouse
      - --allow-unauthenticated
      - --cluster=http://scheduler:50050
      - --cluster-min-bytes=1MB
      - --cluster-secret=/secret/cluster
    ports:
      - "127.0.0.1:15003:15002"
      - "127.0.0.1:4041:4040"
    stop_grace_period: 35s

volumes:
  data:
  notebooks:
  secret:
