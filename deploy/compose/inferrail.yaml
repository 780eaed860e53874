# The gateway of the compose stack. It listens on the container's addresses, which only localhost is mapped to.

server:
  listen: 0.0.0.0:8080
  admin_listen: 0.0.0.0:9090
  admin_token_file: /run/secrets/admin_token
  metrics_listen: 0.0.0.0:9091
  drain_delay: 0s

models:
  - name: inferrail/sim-8b
    aliases: [sim]
    tokenizer: builtin:sim

replicas:
  - id: sim-1
    url: http://sim-1:8000
    kv_events: {endpoint: "tcp://sim-1:5557", replay_endpoint: "tcp://sim-1:5567"}
  - id: sim-2
    url: http://sim-2:8000
    kv_events: {endpoint: "tcp://sim-2:5557", replay_endpoint: "tcp://sim-2:5567"}
  - id: sim-3
    url: http://sim-3:8000
    kv_events: {endpoint: "tcp://sim-3:5557", replay_endpoint: "tcp://sim-3:5567"}

routing:
  shadow: [least_request, prefix_hash]

observability:
  otlp_endpoint: http://jaeger:4318
