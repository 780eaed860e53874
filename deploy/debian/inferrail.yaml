# Edits apply while the gateway runs. /usr/share/doc/inferrail/deploy/inferrail.example.yaml has every key.
# To try this file:  inferrail check --config /etc/inferrail/inferrail.yaml --live

server:
  listen: 127.0.0.1:8080        # 0.0.0.0:8080 serves other machines; add tenants and tls first
  admin_listen: 127.0.0.1:9090

replicas:
  - url: http://127.0.0.1:8000
