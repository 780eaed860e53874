# Prometheus for the compose stack. The alert rules expect the gateways' job to be named inferrail.
global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: inferrail
    static_configs:
      - targets: ["gateway:9091"]
  - job_name: engines
    static_configs:
      - targets: ["sim-1:8000", "sim-2:8000", "sim-3:8000"]
