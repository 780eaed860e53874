# Run with `promtool test rules`. Each case has one subject that must fire and a near miss that must not.
rule_files: [alerts.yml]

tests:
  - name: GatewayDown
    interval: 1m
    input_series:
      - {series: 'up{job="inferrail", instance="a"}', values: 0x30}
      - {series: 'up{job="inferrail", instance="b"}', values: 1x30}
      - {series: 'up{job="other", instance="c"}', values: 0x30}
    alert_rule_test:
      - alertname: InferrailGatewayDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, job: inferrail, instance: a}
            exp_annotations:
              summary: Prometheus cannot scrape the gateway at a.

  - name: NoReplica
    interval: 1m
    input_series:
      - {series: 'inferrail_model_replicas{model="m"}', values: 0x30}
      - {series: 'inferrail_model_replicas{model="fine"}', values: 1x30}
    alert_rule_test:
      - alertname: InferrailNoReplica
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, model: m}
            exp_annotations:
              summary: No replica of m is in rotation.

  - name: RequestsFailing
    interval: 1m
    input_series:
      - {series: 'inferrail_requests_total{model="m", status="2xx"}', values: 0+90x30}
      - {series: 'inferrail_requests_total{model="m", status="5xx"}', values: 0+4x30}
      - {series: 'inferrail_requests_total{model="m", status="aborted"}', values: 0+4x30}
      - {series: 'inferrail_requests_total{model="fine", status="4xx"}', values: 0+99x30}
      - {series: 'inferrail_requests_total{model="fine", status="5xx"}', values: 0+1x30}
    alert_rule_test:
      - alertname: InferrailRequestsFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, model: m}
            exp_annotations:
              summary: Over 5% of the requests for m fail.

  - name: ReplicaDown
    interval: 1m
    input_series:
      - {series: 'inferrail_replica_healthy{replica="r"}', values: 0x30}
      - {series: 'inferrail_replica_healthy{replica="restarted"}', values: 1x16 0 0 0 0}
    alert_rule_test:
      - alertname: InferrailReplicaDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, replica: r}
            exp_annotations:
              summary: Replica r fails its probes.

  - name: ReplicaFlapping
    interval: 1m
    input_series:
      - {series: 'inferrail_ejections_total{replica="r"}', values: 0+1x30}
      - {series: 'inferrail_ejections_total{replica="once"}', values: 0x10 1x20}
    alert_rule_test:
      - alertname: InferrailReplicaFlapping
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, replica: r}
            exp_annotations:
              summary: Replica r was ejected more than three times in 15 minutes.

  - name: SlowFirstToken
    interval: 1m
    input_series:
      - {series: 'inferrail_ttft_seconds_bucket{model="m", le="5"}', values: 0+90x30}
      - {series: 'inferrail_ttft_seconds_bucket{model="m", le="10"}', values: 0+100x30}
      - {series: 'inferrail_ttft_seconds_bucket{model="m", le="+Inf"}', values: 0+100x30}
      - {series: 'inferrail_ttft_seconds_bucket{model="fine", le="5"}', values: 0+99x30}
      - {series: 'inferrail_ttft_seconds_bucket{model="fine", le="10"}', values: 0+100x30}
      - {series: 'inferrail_ttft_seconds_bucket{model="fine", le="+Inf"}', values: 0+100x30}
    alert_rule_test:
      - alertname: InferrailSlowFirstToken
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, model: m}
            exp_annotations:
              summary: One in 20 streams of m waits over 5 s for its first token.

  - name: Backlog
    interval: 1m
    input_series:
      - {series: 'inferrail_model_backlog_seconds{model="m"}', values: 9x30}
      - {series: 'inferrail_model_replicas{model="m"}', values: 3x30}
      - {series: 'inferrail_model_backlog_seconds{model="large"}', values: 9x30}
      - {series: 'inferrail_model_replicas{model="large"}', values: 8x30}
    alert_rule_test:
      - alertname: InferrailBacklog
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, model: m}
            exp_annotations:
              summary: Each replica of m has over 2 s of prefill queued. Add replicas.

  - name: CacheTooSmall
    interval: 1m
    input_series:
      - {series: 'inferrail_reuse_tokens_total{model="m", stage="prompt"}', values: 0+100x30}
      - {series: 'inferrail_reuse_tokens_total{model="m", stage="reusable"}', values: 0+80x30}
      - {series: 'inferrail_reuse_tokens_total{model="m", stage="held"}', values: 0+40x30}
      - {series: 'inferrail_reuse_tokens_total{model="unique", stage="prompt"}', values: 0+100x30}
      - {series: 'inferrail_reuse_tokens_total{model="unique", stage="reusable"}', values: 0+10x30}
      - {series: 'inferrail_reuse_tokens_total{model="unique", stage="held"}', values: 0+5x30}
    alert_rule_test:
      - alertname: InferrailCacheTooSmall
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: info, model: m}
            exp_annotations:
              summary: Over a quarter of the prompt tokens of m are computed again after eviction.

  - name: Mispredicting
    interval: 1m
    input_series:
      - {series: 'inferrail_prediction_error_tokens_total{model="m", direction="over"}', values: 0+20x30}
      - {series: 'inferrail_prediction_checked_tokens_total{model="m"}', values: 0+100x30}
      - {series: 'inferrail_prediction_error_tokens_total{model="lucky", direction="under"}', values: 0+20x30}
      - {series: 'inferrail_prediction_checked_tokens_total{model="lucky"}', values: 0+100x30}
    alert_rule_test:
      - alertname: InferrailMispredicting
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, model: m}
            exp_annotations:
              summary: Over 15% of the prompt tokens of m are expected in cache and are not there.

  - name: TokenizerDisagrees
    interval: 1m
    input_series:
      - {series: 'inferrail_tokenizer_demoted_kinds{model="m"}', values: 1x30}
      - {series: 'inferrail_tokenizer_demoted_kinds{model="fine"}', values: 0x30}
    alert_rule_test:
      - alertname: InferrailTokenizerDisagrees
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, model: m}
            exp_annotations:
              summary: The tokenizer of m counts otherwise than its engines. Run inferrail check.

  - name: ExactIndexLost
    interval: 1m
    input_series:
      - {series: 'inferrail_index_mode{replica="r", mode="approximate"}', values: 1x30}
      - {series: 'inferrail_kv_event_batches_total{replica="r"}', values: 0x30}
      - {series: 'inferrail_index_mode{replica="plain", mode="approximate"}', values: 1x30}
      - {series: 'inferrail_index_mode{replica="fine", mode="approximate"}', values: 0x30}
      - {series: 'inferrail_kv_event_batches_total{replica="fine"}', values: 0+9x30}
    alert_rule_test:
      - alertname: InferrailExactIndexLost
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: info, replica: r}
            exp_annotations:
              summary: Replica r has a KV event endpoint, yet is routed on the approximate index.

  - name: EngineMetricsUnread
    interval: 1m
    input_series:
      - {series: 'inferrail_load_scrapes_total{replica="r", result="error"}', values: 0+12x30}
      - {series: 'inferrail_load_scrapes_total{replica="fine", result="error"}', values: 0+12x30}
      - {series: 'inferrail_load_scrapes_total{replica="fine", result="ok"}', values: 0+500x30}
    alert_rule_test:
      - alertname: InferrailEngineMetricsUnread
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, replica: r}
            exp_annotations:
              summary: The metrics of replica r cannot be read, so it is routed to without them.

  - name: ConfigRejected
    interval: 1m
    input_series:
      - {series: 'inferrail_config_reloads_total{instance="a", result="rejected"}', values: 0x10 1x20}
      - {series: 'inferrail_config_reloads_total{instance="b", result="applied"}', values: 0+1x30}
      - {series: 'inferrail_config_reloads_total{instance="b", result="rejected"}', values: 2x30}
    alert_rule_test:
      - alertname: InferrailConfigRejected
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: The gateway at a refused a new config. Its log says why.

  - name: TelemetryDropped
    interval: 1m
    input_series:
      - {series: 'inferrail_telemetry_dropped_total{sink="traces"}', values: 0+5x30}
      - {series: 'inferrail_telemetry_dropped_total{sink="recovered"}', values: 7x30}
    alert_rule_test:
      - alertname: InferrailTelemetryDropped
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: info, sink: traces}
            exp_annotations:
              summary: Records for traces are being dropped. Look at its disk or its collector.

  - name: CertificateExpiring
    interval: 1m
    input_series:
      - {series: 'inferrail_certificate_expiry_timestamp_seconds{instance="a", key="server.tls.cert_file"}', values: 518400x30}
      - {series: 'inferrail_certificate_expiry_timestamp_seconds{instance="a", key="upstream.ca_file"}', values: 691200x30}
    alert_rule_test:
      - alertname: InferrailCertificateExpiring
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, key: server.tls.cert_file}
            exp_annotations:
              summary: The certificate in server.tls.cert_file at a has under a week left.

  - name: GatewayAlone
    interval: 1m
    input_series:
      - {series: 'inferrail_cluster_joined{instance="a"}', values: 0x30}
      - {series: 'inferrail_cluster_joined{instance="b"}', values: 1x18 0x10}
    alert_rule_test:
      - alertname: InferrailGatewayAlone
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: The gateway at a cannot use the cluster's store. /admin/cluster says why.

  - name: ClusterMessagesIgnored
    interval: 1m
    input_series:
      - {series: 'inferrail_cluster_ignored_total{reason="garbage"}', values: 0+5x30}
      - {series: 'inferrail_cluster_ignored_total{reason="version"}', values: 7x30}
    alert_rule_test:
      - alertname: InferrailClusterMessagesIgnored
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, reason: garbage}
            exp_annotations:
              summary: Gateways are ignoring what they find in the cluster's store (garbage).
