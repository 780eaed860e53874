apiVersion: 1
providers:
  - name: inferrail
    type: file
    options:
      path: /etc/grafana/dashboards
