{{- $gateway := list . "gateway" }}
{{- $scheme := empty .Values.secrets.tls.name | ternary "HTTP" "HTTPS" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "inferrail.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "inferrail.labels" $gateway | nindent 4 }}
spec:
  replicas: {{ .Values.replicaCount }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {{- include "inferrail.selector" $gateway | nindent 6 }}
  template:
    metadata:
      labels: {{ merge (include "inferrail.labels" $gateway | fromYaml) .Values.podLabels | toJson }}
      annotations: {{ merge (dict "checksum/config" (include "inferrail.restartDigest" .)) .Values.podAnnotations | toJson }}
    spec:
      {{- include "inferrail.pod" . | nindent 6 }}
      serviceAccountName: {{ include "inferrail.account" . | quote }}
      automountServiceAccountToken: {{ include "inferrail.watched" . | fromJsonArray | empty | not }}
      terminationGracePeriodSeconds: {{ add .Values.drain.delaySeconds .Values.drain.timeoutSeconds 5 }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with .Values.affinity }}
      affinity: {{ toJson . }}
      {{- end }}
      topologySpreadConstraints:
        {{- with .Values.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "inferrail.selector" $gateway | nindent 14 }}
        {{- end }}
      containers:
        - name: gateway
          {{- include "inferrail.container" . | nindent 10 }}
          args: [serve, --config, /etc/inferrail/inferrail.yaml]
          env:
            - {name: XDG_CACHE_HOME, value: /var/cache/inferrail} # for tokenizers that it downloads
            {{- range .Values.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: client, containerPort: 8080}
            - {name: admin, containerPort: 9090}
            - {name: metrics, containerPort: 9091}
          # Nothing is answered until the configured tokenizers are loaded, which may take a download.
          startupProbe:
            httpGet: {path: /health, port: client, scheme: {{ $scheme }}}
            periodSeconds: 2
            failureThreshold: 150
          # A restart cuts every stream, so it takes a minute of silence.
          livenessProbe:
            httpGet: {path: /health, port: client, scheme: {{ $scheme }}}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /ready, port: client, scheme: {{ $scheme }}}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          resources: {{ toJson .Values.resources }}
          volumeMounts:
            - {name: config, mountPath: /etc/inferrail, readOnly: true}
            - {name: cache, mountPath: /var/cache/inferrail}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - name: config
          projected:
            sources: {{ include "inferrail.files" . }}
        - name: cache
          emptyDir: {sizeLimit: 1Gi}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
