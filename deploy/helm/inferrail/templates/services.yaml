{{- $gateway := list . "gateway" }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "inferrail.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "inferrail.labels" $gateway | nindent 4 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "inferrail.selector" $gateway | nindent 4 }}
  ports:
    - {name: {{ empty .Values.secrets.tls.name | ternary "http" "https" }}, port: {{ .Values.service.port }}, targetPort: client}
---
# Apart from the client port, so that a load balancer never exposes these. A gateway that is not ready is listed too:
# that is when they are needed most.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "inferrail.name" . }}-admin
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "inferrail.labels" (list . "admin") | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "inferrail.selector" $gateway | nindent 4 }}
  ports:
    - {name: admin, port: 9090, targetPort: admin}
    - {name: metrics, port: 9091, targetPort: metrics}
