apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "inferrail.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "inferrail.labels" (list . "gateway") | nindent 4 }}
data:
  inferrail.yaml: |
    {{- include "inferrail.config" . | nindent 4 }}
