format: inferrail-calibration/1

# Paste this block under routing, or under a model's entry, in the gateway's config.
cost_model:
  prefill_token_secs: 2.5e-05
  prefill_pair_secs: 8.0e-10
  prefill_fixed_secs: 0.005
  decode_interference_secs: 0.000200132

# What 'inferrail plan --profile' simulates, with the block above.
engine:
  decode_token_secs: 0.0099992
  decode_seq_secs: 0.000200132
  block_size: 16
  kv_cache_tokens: 65520
  max_model_len: 32768
  max_num_seqs: 256
  max_num_batched_tokens: 2048
  prefix_caching: true

# The engine did not reveal these values. Correct each one above, then take it off this list.
assumed: [max_num_seqs, max_num_batched_tokens]

# A record of the run. Nothing is computed from it.
measurement:
  engine: "vllm"
  model: "inferrail/sim-8b"
  seed: 7
  timed_by: "vllm:request_prefill_time_seconds"
  network_secs: 0.00200283
  fit_error: 0.0000
  warnings: []
  probes:
    - {uncached_tokens: 32, cached_tokens: 0, engine_secs: 0.005800, client_secs: 0.006745}
    - {uncached_tokens: 256, cached_tokens: 0, engine_secs: 0.011426, client_secs: 0.012804}
    - {uncached_tokens: 1024, cached_tokens: 0, engine_secs: 0.031019, client_secs: 0.032147}
    - {uncached_tokens: 2048, cached_tokens: 0, engine_secs: 0.057878, client_secs: 0.059050}
    - {uncached_tokens: 4096, cached_tokens: 0, engine_secs: 0.114111, client_secs: 0.120128}
    - {uncached_tokens: 256, cached_tokens: 4096, engine_secs: 0.012265, client_secs: 0.013988}
    - {uncached_tokens: 4096, cached_tokens: 4096, engine_secs: 0.127533, client_secs: 0.129504}
    - {uncached_tokens: 8192, cached_tokens: 0, engine_secs: 0.236644, client_secs: 0.238646}
    - {uncached_tokens: 1024, cached_tokens: 8192, engine_secs: 0.037730, client_secs: 0.043388}
    - {uncached_tokens: 8192, cached_tokens: 8192, engine_secs: 0.290331, client_secs: 0.294073}
    - {uncached_tokens: 12288, cached_tokens: 0, engine_secs: 0.372598, client_secs: 0.381624}
    - {uncached_tokens: 256, cached_tokens: 12288, engine_secs: 0.013943, client_secs: 0.016417}
    - {uncached_tokens: 2048, cached_tokens: 12288, engine_secs: 0.078010, client_secs: 0.082316}
    - {uncached_tokens: 16384, cached_tokens: 0, engine_secs: 0.521974, client_secs: 0.530791}
  batches:
    - {sequences: 1, prompt_tokens: 512, step_secs: 0.010006}
    - {sequences: 8, prompt_tokens: 512, step_secs: 0.011389}
    - {sequences: 32, prompt_tokens: 512, step_secs: 0.016208}
