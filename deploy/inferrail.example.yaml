# Every key, at its default. Only the names, urls and the digest are examples, and only one url is required.
# Keep the keys that you change, and test the result with: inferrail check --config FILE
# docs/configuration.md is the reference. Relative paths start at this file's folder.

server:
  listen: 127.0.0.1:8080         # the client port; 0.0.0.0:8080 opens it to the network
  admin_listen: 127.0.0.1:9090
  metrics_listen: ""             # a port for /metrics alone, which needs no token
  admin_token_file: ""           # holds a bearer token; required when admin_listen is not loopback
  tls:                           # of the client port; the files are read again when they change
    cert_file: ""
    key_file: ""
    client_ca_file: ""           # with it, clients must show a certificate
  admin_tls: {cert_file: "", key_file: "", client_ca_file: ""}
  max_body_bytes: 64MiB
  max_buffered_bytes: 512MiB     # all request bodies in memory together
  request_timeout: 10m           # for the upload and a stream's first event; never cuts a running answer
  stream_idle_timeout: 5m        # the longest silence within an answer
  client_write_timeout: 1m       # a client that reads nothing for this long is dropped
  header_read_timeout: 75s       # also closes idle client connections
  drain_delay: 7s                # after SIGTERM, /ready fails for this long before the port closes
  shutdown_timeout: 10m          # for running requests to finish
  reload_interval: 2s            # between looks at this file; 0 leaves reloading to SIGHUP and the admin port

upstream:
  http2: false                   # true speaks HTTP/2 to every engine, as h2c for http URLs
  connect_timeout: 2s
  idle_timeout: 4s               # keep it under the engines' own 5s
  max_idle_connections: 1024     # per replica
  ca_file: ""                    # authorities to trust for https engines, besides the system's
  cert_file: ""                  # a client certificate, for engines that ask for one
  key_file: ""

# Optional: models are learned from the engines. An entry adds what they do not publish.
models:
  - name: Qwen/Qwen3-8B          # as the engines serve it
    aliases: []                  # other names that clients may use
    policy: ""                   # "" is routing.default_policy
    split: {}                    # replaces routing.split, and policy
    shadow: []                   # replaces routing.shadow
    tokenizer: ""                # "" is tokenizer.default
    # Give the next three the same values as the engines' flags of those names.
    chat_template: ""            # a file or the template itself; "" is the model's own
    chat_template_content_format: auto   # auto, string or openai
    chat_template_kwargs: {}     # such as {enable_thinking: false}
    block_size: 0                # tokens in a KV block; 0 learns it
    cost_model: {}               # any keys of routing.cost_model; the rest are inherited
    ttft_objective: 0            # 0 is routing.ttft_objective
    tpot_objective: 0

replicas:
  - url: http://127.0.0.1:8000
    id: ""                       # the name in headers and logs; "" is host:port
    models: []                   # [] is whatever the engine lists
    max_concurrency: 0           # requests in flight; 0 is no cap
    max_pending: 0               # streams with no first event yet; 0 is no cap
    kv_capacity_blocks: 0        # 0 learns it
    api_key_file: ""             # holds the engine's --api-key
    data_parallel_size: 0        # 0 learns it
    role: ""                     # prefill or decode; "" is both
    bootstrap_port: 0            # of an SGLang prefill engine; 0 is 8998
    kv_events:                   # of rank 0; with none set, the engine is asked
      endpoint: ""               # such as tcp://*:5557, where * is the engine's host
      listen: ""                 # in place of endpoint, for an engine that connects out
      replay_endpoint: ""

discovery:
  dns:                           # each address of the url's host becomes a replica
    - name: pool
      url: http://engines.internal:8000
      refresh: 5s
      resolver: ""               # a name server's ip:port; "" is the system's
      # These are as for a replica, and apply to each.
      models: []
      max_concurrency: 0
      max_pending: 0
      kv_capacity_blocks: 0
      api_key_file: ""
      data_parallel_size: 0
      kv_events: {endpoint: "", listen: "", replay_endpoint: ""}
      role: ""
      bootstrap_port: 0
  kubernetes:                    # each endpoint of the Service becomes a replica
    - name: pods
      service: vllm
      namespace: ""              # "" is the gateway's own
      port: ""                   # a number or a name; "" if the Service has only one
      scheme: http
      kubeconfig: ""             # "" is the pod's service account; outside a cluster, name one
      resync: 1m
      # These are as for a replica, and apply to each.
      models: []
      max_concurrency: 0
      max_pending: 0
      kv_capacity_blocks: 0
      api_key_file: ""
      data_parallel_size: 0
      kv_events: {endpoint: "", listen: "", replay_endpoint: ""}
      role: ""
      bootstrap_port: 0

# Optional. With any tenant listed, every request needs a key. A limit of 0 is none.
tenants:
  - name: search
    keys_sha256:                 # inferrail keygen makes a key and its digest
      - "0000000000000000000000000000000000000000000000000000000000000000"
    models: []                   # that it may use; [] is all
    isolate_cache: false         # true shares no cached prompt with other tenants
    requests_per_minute: 0
    tokens_per_minute: 0         # prompt and output together
    burst_requests: 0            # 0 is one minute's quota
    burst_tokens: 0
    max_concurrency: 0
    priority: normal             # low, normal or high
    weight: 1                    # its share of the router's queue
    ttft_objective: 0            # 0 is the model's
    tpot_objective: 0

cluster:                         # for several gateways in front of the same engines
  redis_url: ""                  # of a Valkey or Redis, such as redis://valkey:6379
  redis_password_file: ""
  name: inferrail                # keeps apart the clusters that use one store

routing:
  # fleet_cost, cost_model, kv_aware, prefix_hash, least_request, p2c, round_robin or random
  default_policy: fleet_cost
  split: {}                      # such as {fleet_cost: 90, p2c: 10}; replaces default_policy
  shadow: []                     # policies that choose for every request, and route none
  seed: 0                        # for random choices; 0 draws a fresh one at each start
  queue:                         # where fleet_cost holds a request whose best replica is busy
    max_length: 4096             # 0 turns the queue off
    max_wait: 1m                 # then the request goes to its best replica anyway
  ttft_objective: 0              # such as 2s: a request that cannot have its first token by then is refused
  tpot_objective: 0              # such as 100ms a token: a replica whose streams are slower is given fewer
  min_split_tokens: 256          # a request with less to compute skips the prefill replicas
  cost_model:                    # u new tokens after c cached ones cost token*u + pair*u*(c + u/2) + fixed
    prefill_token_secs: 0.0001
    prefill_pair_secs: 3.3e-9
    prefill_fixed_secs: 0.005
    decode_interference_secs: 0.0001   # the wait that each running request adds
    cpu_load_token_secs: 5.0e-6        # to bring one token to the GPU from an engine's CPU cache
    disk_load_token_secs: 4.0e-5       # and from its disk

  # The cost_model policy.
  epsilon: 1.0                   # no replica takes over 1 + epsilon times its share of requests
  kappa: 0.92                    # a replica with more of its KV in use takes only short prompts
  short_prompt_tokens: 256       # the most uncached tokens that count as short
  session_affinity: false        # send a conversation back to its last replica
  hot_prefix:
    blocks: 4                    # the leading blocks that identify a prefix
    window: 10s                  # over which its demand is counted
    utilization: 0.5             # the share of a replica at which it gains an owner; 0 turns this off

  # The policies of these names.
  prefix_hash:
    blocks: 4
  kv_aware:
    cache_weight: 1.0
    load_weight: 0.5

health:
  interval: 1s
  timeout: 5s                    # SGLang needs over 1s
  unhealthy_threshold: 3         # failures in a row that take a replica out
  ejection_backoff: 5s           # doubles with each repeat
  max_ejection_backoff: 5m
  max_ejection_percent: 50       # of a model's replicas that failed requests may eject
  stall_timeout: 2m              # for an engine that owes output and makes none; 0 turns the check off
  slow_start: 30s                # until a new replica gets its full share; 0 gives it at once

retry:
  max_attempts: 3                # the first included
  backoff: 25ms
  budget_percent: 10             # retries to replicas that are in trouble too, for 100 requests

load:                            # the reading of each engine's /metrics
  scrape_interval: 100ms
  scrape_timeout: 1s
  max_age: 250ms                 # an older report is not used

tokenizer:
  default: ""                    # for models that name none; "" looks on disk for the engine's model root
  workers: 0                     # 0 is one per CPU
  queue_length: 256              # prompts waiting for a worker
  max_wait: 50ms                 # then the request is routed on its content
  cache_tokens: 4194304          # remembered pieces of prompts; 0 turns the cache off

index:
  default_capacity_blocks: 16384 # when a replica's capacity is neither set nor published
  kv_events: true                # follow the KV events of engines that publish them

logging:
  level: info                    # debug, info, warn or error
  format: text                   # text or json
  log_prompts: false

observability:                   # a log's path may be - for the standard output
  otlp_endpoint: ""              # such as http://collector:4318
  trace_sample_ratio: 1.0        # of the requests that bring no traceparent of their own
  decision_log:
    path: ""
    sample_rate: 0               # the share of requests whose decisions are written
  access_log: ""
  shadow_log: ""                 # for inferrail replay-shadow
  recent_decisions: 1024         # requests whose decisions the admin port remembers
  recording:                     # the traffic's lengths, times and sharing, for inferrail plan
    path: ""
    block_size: 16
    max_bytes: 1GiB
