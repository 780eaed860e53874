# Alerts for gateways scraped as the job "inferrail". Set the thresholds of latency and backlog to your own objectives.
groups:
  - name: inferrail
    rules:
      - alert: InferrailGatewayDown
        expr: up{job="inferrail"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Prometheus cannot scrape the gateway at {{ $labels.instance }}.

      - alert: InferrailNoReplica
        expr: max by (model) (inferrail_model_replicas) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No replica of {{ $labels.model }} is in rotation.

      - alert: InferrailRequestsFailing
        expr: |
          sum by (model) (rate(inferrail_requests_total{status=~"5xx|aborted"}[5m]))
            / sum by (model) (rate(inferrail_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 5% of the requests for {{ or $labels.model "no known model" }} fail.

      - alert: InferrailReplicaDown
        expr: min by (replica) (inferrail_replica_healthy) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Replica {{ $labels.replica }} fails its probes.

      - alert: InferrailReplicaFlapping
        expr: max by (replica) (increase(inferrail_ejections_total[15m])) > 3
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Replica {{ $labels.replica }} was ejected more than three times in 15 minutes.

      - alert: InferrailSlowFirstToken
        expr: histogram_quantile(0.95, sum by (model, le) (rate(inferrail_ttft_seconds_bucket[5m]))) > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One in 20 streams of {{ $labels.model }} waits over 5 s for its first token.

      - alert: InferrailBacklog
        expr: |
          sum by (model) (inferrail_model_backlog_seconds)
            / clamp_min(max by (model) (inferrail_model_replicas), 1) > 2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Each replica of {{ $labels.model }} has over 2 s of prefill queued. Add replicas.

      - alert: InferrailCacheTooSmall
        expr: |
          (
            sum by (model) (rate(inferrail_reuse_tokens_total{stage="reusable"}[10m]))
            - sum by (model) (rate(inferrail_reuse_tokens_total{stage="held"}[10m]))
          ) / sum by (model) (rate(inferrail_reuse_tokens_total{stage="prompt"}[10m])) > 0.25
        for: 15m
        labels: {severity: info}
        annotations:
          summary: Over a quarter of the prompt tokens of {{ $labels.model }} are computed again after eviction.

      - alert: InferrailMispredicting
        expr: |
          sum by (model) (rate(inferrail_prediction_error_tokens_total{direction="over"}[10m]))
            / sum by (model) (rate(inferrail_prediction_checked_tokens_total[10m])) > 0.15
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over 15% of the prompt tokens of {{ $labels.model }} are expected in cache and are not there.

      - alert: InferrailTokenizerDisagrees
        expr: max by (model) (inferrail_tokenizer_demoted_kinds) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The tokenizer of {{ $labels.model }} counts otherwise than its engines. Run inferrail check.

      - alert: InferrailExactIndexLost
        expr: max by (replica) (inferrail_index_mode{mode="approximate"} and on (instance, replica, rank) inferrail_kv_event_batches_total) == 1
        for: 15m
        labels: {severity: info}
        annotations:
          summary: Replica {{ $labels.replica }} has a KV event endpoint, yet is routed on the approximate index.

      - alert: InferrailEngineMetricsUnread
        expr: |
          sum by (replica) (rate(inferrail_load_scrapes_total{result="error"}[5m]))
            / sum by (replica) (rate(inferrail_load_scrapes_total[5m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The metrics of replica {{ $labels.replica }} cannot be read, so it is routed to without them.

      - alert: InferrailConfigRejected
        expr: sum by (instance) (increase(inferrail_config_reloads_total{result="rejected"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: The gateway at {{ $labels.instance }} refused a new config. Its log says why.

      - alert: InferrailTelemetryDropped
        expr: sum by (sink) (rate(inferrail_telemetry_dropped_total[5m])) > 0
        for: 10m
        labels: {severity: info}
        annotations:
          summary: Records for {{ $labels.sink }} are being dropped. Look at its disk or its collector.

      - alert: InferrailCertificateExpiring
        expr: inferrail_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The certificate in {{ $labels.key }} at {{ $labels.instance }} has under a week left.

      - alert: InferrailGatewayAlone
        expr: inferrail_cluster_joined == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The gateway at {{ $labels.instance }} cannot use the cluster's store. /admin/cluster says why.

      - alert: InferrailClusterMessagesIgnored
        expr: sum by (reason) (rate(inferrail_cluster_ignored_total{reason=~"garbage|version|too_many_peers"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Gateways are ignoring what they find in the cluster's store ({{ $labels.reason }}).
