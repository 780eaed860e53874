{{- if .Values.disruptionBudget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "inferrail.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "inferrail.labels" (list . "gateway") | nindent 4 }}
spec:
  maxUnavailable: {{ .Values.disruptionBudget.maxUnavailable }}
  {{- if semverCompare ">=1.27.0-0" .Capabilities.KubeVersion.Version }}
  # Without an engine no gateway is ready, which must not hold up the draining of a node.
  unhealthyPodEvictionPolicy: AlwaysAllow
  {{- end }}
  selector:
    matchLabels: {{- include "inferrail.selector" (list . "gateway") | nindent 6 }}
{{- end }}
