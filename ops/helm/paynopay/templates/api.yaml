{{- if (.Values.api).enabled }}
{{- $self := dict "root" . "part" "api" "own" .Values.api "args" (list "api") }}
{{- /* With an authority it asks every caller for a certificate, and the kubelet has none. */}}
{{- if not (include "paynopay.has" (list $self "PAYNOPAY_API_CLIENT_CA_FILE")) }}
{{- $_ := set $self "readyPath" "/readyz" }}
{{- if not (include "paynopay.has" (list $self "PAYNOPAY_API_TOKENS_FILE")) }}
{{- fail "say who may call the API: set PAYNOPAY_API_TOKENS_FILE or PAYNOPAY_API_CLIENT_CA_FILE in api.secretFiles" }}
{{- end }}
{{- end }}
{{- include "paynopay.service" $self }}
---
{{ include "paynopay.disruptionBudget" $self }}
{{- end }}
