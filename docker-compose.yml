# A server and JupyterLab. `docker compose up` prints the link to open.
name: deltawire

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

volumes:
  data:
  notebooks:
