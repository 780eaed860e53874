# The quick-start fleet: three simulated engines on this machine.
#
#   for port in 8001 8002 8003; do inferrail sim --port $port & done
#   inferrail serve --config deploy/local.yaml

models:
  - name: inferrail/sim-8b
    aliases: [sim]
    tokenizer: builtin:sim

replicas:
  - {id: sim-1, url: "http://127.0.0.1:8001"}
  - {id: sim-2, url: "http://127.0.0.1:8002"}
  - {id: sim-3, url: "http://127.0.0.1:8003"}
