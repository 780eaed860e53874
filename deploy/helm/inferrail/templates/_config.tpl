{{/* The gateway's config file. Secrets are mounted beside it, so their paths are relative. */}}
{{- define "inferrail.config" -}}
{{- $config := deepCopy .Values.config -}}
{{- $secrets := .Values.secrets -}}

{{- $owners := dict "listen" "service.port" "admin_listen" "" "metrics_listen" "" "admin_token_file" "secrets.adminToken"
  "tls" "secrets.tls" "drain_delay" "drain.delaySeconds" "shutdown_timeout" "drain.timeoutSeconds" -}}
{{- range $key, $instead := $owners -}}
  {{- if hasKey ($config.server | default dict) $key -}}
    {{- fail (printf "config.server.%s is the chart's to set, since the pod has to agree with it: %s" $key
      (empty $instead | ternary "remove it" (printf "use %s" $instead))) -}}
  {{- end -}}
{{- end -}}
{{- $server := dict "listen" ":8080" "admin_listen" ":9090" "metrics_listen" ":9091" "admin_token_file" "admin.token"
  "drain_delay" (printf "%ds" (int .Values.drain.delaySeconds)) "shutdown_timeout" (printf "%ds" (int .Values.drain.timeoutSeconds)) -}}
{{- $added := dict "server" $server -}}

{{- if $secrets.tls.name -}}
  {{- $_ := set $server "tls" (dict "cert_file" "tls.crt" "key_file" "tls.key") -}}
  {{- if $secrets.tls.clientCA }}{{ $_ := set $server.tls "client_ca_file" "client-ca.crt" }}{{ end -}}
{{- else if $secrets.tls.clientCA -}}
  {{- fail "secrets.tls.clientCA checks nobody without TLS: set secrets.tls.name" -}}
{{- end -}}
{{- if $secrets.engineTLS.name -}}
  {{- $_ := set $added "upstream" (dict "ca_file" "engine-ca.crt") -}}
  {{- if $secrets.engineTLS.clientCert }}{{ $_ := merge $added.upstream (dict "cert_file" "engine-tls.crt" "key_file" "engine-tls.key") }}{{ end -}}
{{- else if $secrets.engineTLS.clientCert -}}
  {{- fail "secrets.engineTLS.clientCert has no certificate to show: set secrets.engineTLS.name" -}}
{{- end -}}
{{- if $secrets.storePassword.name -}}
  {{- $_ := set $added "cluster" (dict "redis_password_file" "store.password") -}}
{{- end -}}

{{- $groups := dig "discovery" "kubernetes" list $config | default list -}}
{{- $engines := concat $groups (dig "discovery" "dns" list $config | default list) ($config.replicas | default list) -}}
{{- range $engines -}}
  {{- if and $secrets.engineKey.name (not (hasKey . "api_key_file")) }}{{ $_ := set . "api_key_file" "engine.key" }}{{ end -}}
{{- end -}}
{{- if .Values.simulators.enabled -}}
  {{- $events := dict "endpoint" "tcp://*:5557" "replay_endpoint" "tcp://*:5567" -}}
  {{- $group := dict "name" "sim" "service" (printf "%s-sim" (include "inferrail.name" .)) "port" "http" "kv_events" $events -}}
  {{- $_ := set $added "discovery" (dict "kubernetes" (append $groups $group)) -}}
  {{- $_ := set $added "models" (append ($config.models | default list) (dict "name" "sim" "tokenizer" "builtin:sim")) -}}
{{- else if not $engines -}}
  {{- fail "there is no engine to route to: list the engines' Service under config.discovery.kubernetes, or try --set simulators.enabled=true" -}}
{{- end -}}

{{- toYaml (mergeOverwrite $config $added) -}}
{{- end }}

{{/* The namespaces whose EndpointSlices the gateway's own account reads, as a JSON list. */}}
{{- define "inferrail.watched" -}}
{{- $namespaces := list -}}
{{- range dig "discovery" "kubernetes" list (include "inferrail.config" . | fromYaml) -}}
  {{- if not .kubeconfig }}{{ $namespaces = append $namespaces (.namespace | default $.Release.Namespace) }}{{ end -}}
{{- end -}}
{{- $namespaces | uniq | toJson -}}
{{- end }}

{{/* A digest of the keys that only a restart can change. For the others a new pod would lose the index for nothing. */}}
{{- define "inferrail.restartDigest" -}}
{{- omit (include "inferrail.config" . | fromYaml) "models" "replicas" "tenants" "routing" "health" "retry" | toJson | sha256sum -}}
{{- end }}

{{/* The sources of the config's folder, as a JSON list. */}}
{{- define "inferrail.files" -}}
{{- $s := .Values.secrets -}}
{{- $files := list
  (list (include "inferrail.adminSecret" .) $s.adminToken.key "admin.token")
  (list $s.engineKey.name $s.engineKey.key "engine.key")
  (list $s.storePassword.name $s.storePassword.key "store.password")
  (list $s.tls.name "tls.crt" "tls.crt")
  (list $s.tls.name "tls.key" "tls.key")
  (list (and $s.tls.clientCA $s.tls.name) "ca.crt" "client-ca.crt")
  (list $s.engineTLS.name "ca.crt" "engine-ca.crt")
  (list (and $s.engineTLS.clientCert $s.engineTLS.name) "tls.crt" "engine-tls.crt")
  (list (and $s.engineTLS.clientCert $s.engineTLS.name) "tls.key" "engine-tls.key") -}}
{{- $sources := list (dict "configMap" (dict "name" (include "inferrail.name" .))) -}}
{{- range $files -}}
  {{- if first . -}}
    {{- $sources = append $sources (dict "secret" (dict "name" (first .) "items" (list (dict "key" (index . 1) "path" (last .))))) -}}
  {{- end -}}
{{- end -}}
{{- toJson $sources -}}
{{- end }}
