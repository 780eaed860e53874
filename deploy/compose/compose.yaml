# A gateway, three simulated engines and the tools that watch them. `make stack` makes the admin token and starts it.
# Every port is published on localhost alone, and Grafana asks for no login, so this is for trying things out.
name: inferrail

x-sim: &sim
  build: ../..
  command: ["sim", "--host", "0.0.0.0", "--port", "8000", "--enable-prompt-tokens-details", "--kv-events-config", "{\"enable_kv_cache_events\": true, \"endpoint\": \"tcp://*:5557\", \"replay_endpoint\": \"tcp://*:5567\"}"]

services:
  sim-1: *sim
  sim-2: *sim
  sim-3: *sim

  gateway:
    build: ../..
    command: ["serve", "--config", "/etc/inferrail/inferrail.yaml"]
    depends_on: [sim-1, sim-2, sim-3, jaeger]
    secrets: [admin_token]
    volumes:
      - ./inferrail.yaml:/etc/inferrail/inferrail.yaml:ro
    ports:
      - 127.0.0.1:8080:8080
      - 127.0.0.1:9090:9090

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ../prometheus:/etc/prometheus:ro
    ports:
      - 127.0.0.1:9092:9090

  grafana:
    image: grafana/grafana:12.1.0
    depends_on: [prometheus]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/inferrail.json
    volumes:
      - ../grafana/provisioning:/etc/grafana/provisioning:ro
      - ../grafana/dashboards:/etc/grafana/dashboards:ro
    ports:
      - 127.0.0.1:3000:3000

  jaeger:
    image: jaegertracing/jaeger:2.9.0
    ports:
      - 127.0.0.1:16686:16686

secrets:
  admin_token:
    file: ../../.cache/stack/admin.token
