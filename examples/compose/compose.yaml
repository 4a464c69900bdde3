# Runstitch in front of your agent, with Jaeger and Prometheus. Not tried on a Docker engine.
#   UPSTREAM=http://host.docker.internal:8080 docker compose -f examples/compose/compose.yaml up --build
name: runstitch

services:
  runstitch:
    build: ../..
    command:
      - serve
      - --upstream=${UPSTREAM:?set UPSTREAM to the URL of your agent}
      - --listen=0.0.0.0:4380
      - --ui=0.0.0.0:4381
      - --push=0.0.0.0:4382
      - --metrics=0.0.0.0:8888
      # No login: the ports below are published on the host's loopback only.
      - --allow-unauthenticated
      - --export=http://jaeger:4318
      - --trace-url=http://127.0.0.1:16686/trace/{trace_id}
    ports: ["127.0.0.1:4380:4380", "127.0.0.1:4381:4381", "127.0.0.1:4382:4382"]
    extra_hosts: ["host.docker.internal:host-gateway"]
    volumes: ["data:/data"]
    # Longer than the time for which open streams are drained.
    stop_grace_period: 30s
    restart: unless-stopped

  jaeger:
    image: jaegertracing/jaeger:2.11.0
    ports: ["127.0.0.1:16686:16686"]

  prometheus:
    image: prom/prometheus:v3.6.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/alerts.yml:/etc/prometheus/alerts.yml:ro

volumes:
  data:
