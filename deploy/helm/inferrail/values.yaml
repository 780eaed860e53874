# docs/kubernetes.md says how to deploy.

# No image is published: build one with `make image`, and push it where the cluster can pull it.
image:
  repository: inferrail
  tag: "" # the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Gateways. Give more than one a store to share, under config.cluster.
replicaCount: 1

# The gateway's config file, with the keys of docs/configuration.md. The chart adds the listeners, the drain's timing and
# the paths of the secrets below, and a Role for each namespace under discovery.kubernetes.
config: {}
#  discovery:
#    kubernetes:
#      - {name: llama, namespace: inference, service: vllm, port: http}
#  tenants:
#    - {name: search, keys_sha256: [DIGEST], requests_per_minute: 600}
#  cluster:
#    redis_url: redis://valkey:6379

# Secrets that exist in the release's namespace. One without a name is not used.
secrets:
  # Without a name the chart makes a token, and keeps it over upgrades. Tools that render without a cluster, such as
  # Argo CD, would make a new one each time, so name one there.
  adminToken: {name: "", key: token}
  # The engines' --api-key, for each group and replica that has no api_key_file of its own.
  engineKey: {name: "", key: key}
  storePassword: {name: "", key: password}
  # For the client port: tls.crt and tls.key. With clientCA, clients need a certificate from the Secret's ca.crt.
  tls: {name: "", clientCA: false}
  # For engines behind https: ca.crt. With clientCert, they are shown the Secret's tls.crt and tls.key.
  engineTLS: {name: "", clientCert: false}

# A pod that is told to stop serves on for delaySeconds, while its endpoint is withdrawn. Its requests then have
# timeoutSeconds to finish. The pod's grace period is both, and 5 s more.
drain:
  delaySeconds: 7
  timeoutSeconds: 600

disruptionBudget:
  enabled: true
  maxUnavailable: 1

# For the client port alone. The admin and metrics ports are on a headless Service whose name ends in -admin.
service:
  type: ClusterIP
  port: 8080
  annotations: {}

serviceAccount:
  create: true
  name: "" # the release's
  annotations: {}
rbac:
  create: true

# Needs the Prometheus Operator.
serviceMonitor:
  enabled: false
  interval: 15s
  labels: {}

# Simulated engines that serve the model `sim`, for a first try without GPUs.
simulators:
  enabled: false
  replicaCount: 3
  extraArgs: []
  resources:
    requests: {cpu: 50m, memory: 64Mi}

# Request bodies may take 512 MiB of the limit (server.max_buffered_bytes).
resources:
  requests: {cpu: 500m, memory: 512Mi}
  limits: {memory: 2Gi}

podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

# For instance HF_TOKEN, or a volume that holds a tokenizer.
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
# By default gateways spread over nodes where they can.
topologySpreadConstraints: []
