{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "inferrail.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ merge (include "inferrail.labels" (list . "admin") | fromYaml) .Values.serviceMonitor.labels | toJson }}
spec:
  # The alerts expect the job to be named inferrail.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "inferrail.selector" (list . "admin") | nindent 6 }}
  endpoints:
    - {port: metrics, interval: {{ .Values.serviceMonitor.interval }}}
{{- end }}
