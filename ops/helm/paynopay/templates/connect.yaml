{{- if (.Values.connect).enabled }}
{{- $text := required "give the connector its sources: --set-file connect.sources=sources.toml" .Values.connect.sources }}
{{- $self := dict "root" . "part" "connect" "own" .Values.connect "readyPath" "/readyz" }}
{{- $_ := set $self "file" (dict "name" "sources.toml" "text" $text) }}
{{- $_ := set $self "args" (list "connect" "/etc/paynopay/config/sources.toml") }}
{{- include "paynopay.service" $self }}
---
{{ include "paynopay.disruptionBudget" $self }}
{{- end }}
