# Values for three gateways that share a store, before one pool of engines. The Secrets, the store and the engines have
# to exist.
replicaCount: 3

config:
  discovery:
    kubernetes:
      - name: qwen
        namespace: inference
        service: vllm
        port: http
        kv_events: {endpoint: "tcp://*:5557", replay_endpoint: "tcp://*:5567"}
  cluster:
    redis_url: redis://valkey:6379
  tenants:
    - name: search
      # `inferrail keygen` prints a key and its digest. Nobody has the key of this one.
      keys_sha256: ["0000000000000000000000000000000000000000000000000000000000000000"]
      tokens_per_minute: 2000000
  logging:
    format: json

secrets:
  engineKey: {name: vllm-key}
  storePassword: {name: valkey}
  tls: {name: inferrail-tls}

serviceMonitor:
  enabled: true
