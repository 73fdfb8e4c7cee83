{{- if (.Values.networkPolicy).enabled }}
{{- $network := .Values.networkPolicy }}
{{- if not $network.egress }}
{{- fail "set networkPolicy.egress to rules that reach Kafka and Redis" }}
{{- end -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "paynopay.metadata" (dict "root" . "part" "all") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: paynopay
      app.kubernetes.io/instance: {{ quote .Release.Name }}
  policyTypes: [Ingress, Egress]
  egress:
    # To any address, as a cluster's resolver may be a pod, a node or a cloud's own.
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- toYaml $network.egress | nindent 4 }}
{{- range $part := include "paynopay.services" . | fromJsonArray }}
{{- $self := dict "root" $ "part" $part "own" (get $.Values $part) }}
{{- $callers := get (dict "api" $network.apiCallers "console" $network.consoleUsers) $part }}
{{- /* A rule with no peers would admit everyone. */}}
{{- with concat ($network.prometheus | default list) ($callers | default list) }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "paynopay.metadata" $self | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "paynopay.selector" $self | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from: {{ toJson . }}
      ports: [{port: {{ (include "paynopay.port" $self | fromJson).containerPort }}}]
{{- end }}
{{- end }}
{{- end }}
