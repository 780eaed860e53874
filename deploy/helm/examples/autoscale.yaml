# Has KEDA scale the Deployment `vllm` on the seconds of prefill that are queued for its model. Apply it in the engines'
# namespace, with your own model and Prometheus.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: vllm
spec:
  scaleTargetRef:
    name: vllm
  # Not 0: without a replica nothing queues, so nothing would bring the first one back.
  minReplicaCount: 1
  maxReplicaCount: 16
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # An engine takes minutes to start, and the backlog stays high meanwhile.
        scaleUp:
          policies: [{type: Pods, value: 2, periodSeconds: 180}]
        # One that leaves takes its cache with it.
        scaleDown:
          stabilizationWindowSeconds: 600
          policies: [{type: Pods, value: 1, periodSeconds: 300}]
  triggers:
    - type: prometheus
      metricType: AverageValue
      metadata:
        serverAddress: http://prometheus-operated.monitoring.svc:9090
        query: sum(avg_over_time(inferrail_model_backlog_seconds{model="Qwen/Qwen3-8B"}[1m]))
        # Seconds for each replica: a quarter of a TTFT objective of 2 s.
        threshold: "0.5"
