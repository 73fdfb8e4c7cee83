{{- if (.Values.monitoring).enabled }}
{{- $monitoring := .Values.monitoring }}
{{- range $part := include "paynopay.services" . | fromJsonArray }}
{{- $self := dict "root" $ "part" $part "own" (get $.Values $part) "labels" $monitoring.labels }}
{{- $port := (include "paynopay.port" $self | fromJson).name }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "paynopay.metadata" $self | nindent 2 }}
spec:
  jobLabel: paynopay/job # every rule and panel reads the jobs' names
  selector:
    matchLabels:
      {{- include "paynopay.selector" $self | nindent 6 }}
  podMetricsEndpoints:
    - port: {{ $port }}
      interval: 15s
      {{- if eq $port "https" }}
      scheme: https
      tlsConfig: {{ get ($monitoring.tlsConfig | default dict) $part | required (printf "Prometheus calls a pod by its address: give monitoring.tlsConfig.%s the certificate's serverName, and its ca" $part) | toJson }}
      {{- end }}
{{- end }}
{{- with $monitoring.rules }}
{{- $groups := (fromYaml .).groups | required "monitoring.rules is the text of a rules file: --set-file monitoring.rules=ops/prometheus/alerts.yml" }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "paynopay.metadata" (dict "root" $ "part" "alerts" "labels" $monitoring.labels) | nindent 2 }}
spec:
  groups: {{ toJson $groups }}
{{- end }}
{{- end }}
