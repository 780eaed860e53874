{{- if not .Values.secrets.adminToken.name }}
{{- $name := include "inferrail.adminSecret" . }}
{{- $key := .Values.secrets.adminToken.key }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "inferrail.labels" (list . "gateway") | nindent 4 }}
data:
  {{ $key | quote }}: {{ lookup "v1" "Secret" .Release.Namespace $name | dig "data" $key (randAlphaNum 48 | b64enc) | quote }}
{{- end }}
