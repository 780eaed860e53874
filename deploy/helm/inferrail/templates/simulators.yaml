{{- if .Values.simulators.enabled }}
{{- $simulator := list . "simulator" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "inferrail.name" . }}-sim
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "inferrail.labels" $simulator | nindent 4 }}
spec:
  replicas: {{ .Values.simulators.replicaCount }}
  selector:
    matchLabels: {{- include "inferrail.selector" $simulator | nindent 6 }}
  template:
    metadata:
      labels: {{- include "inferrail.labels" $simulator | nindent 8 }}
    spec:
      {{- include "inferrail.pod" . | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - name: simulator
          {{- include "inferrail.container" . | nindent 10 }}
          args:
            - sim
            - --host=0.0.0.0
            - --port=8000
            - --served-model-name=sim
            - --enable-prompt-tokens-details
            - '--kv-events-config={"enable_kv_cache_events": true, "endpoint": "tcp://*:5557", "replay_endpoint": "tcp://*:5567"}'
            {{- range .Values.simulators.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: http, containerPort: 8000}
          readinessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 2
          {{- if semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version }}
          # Like vLLM, a simulator drops its requests at SIGTERM. This gives them time to finish first.
          lifecycle:
            preStop:
              sleep: {seconds: 20}
          {{- end }}
          resources: {{ toJson .Values.simulators.resources }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "inferrail.name" . }}-sim
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "inferrail.labels" $simulator | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "inferrail.selector" $simulator | nindent 4 }}
  ports:
    - {name: http, port: 8000, targetPort: http}
{{- end }}
