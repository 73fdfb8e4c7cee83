{{- define "paynopay.firstUser" -}}
name: first-user
{{ include "paynopay.container" . }}
command:
  - sh
  - -c
  - >-
    paynopay console user list 2>/dev/null | grep -q . ||
    printenv FIRST_PASSWORD | paynopay console user add -- "$FIRST_USER"
env:
  - {name: PAYNOPAY_CONSOLE_DIR, value: {{ .claim.path }}}
  - {name: FIRST_USER, value: {{ quote .own.firstUser.name }}}
  - name: FIRST_PASSWORD
    valueFrom:
      secretKeyRef: {{ toJson .own.firstUser.password }}
volumeMounts:
  - {name: tmp, mountPath: /tmp}
  - {name: console, mountPath: {{ .claim.path }}}
{{- end }}

{{- if .Values.console.enabled }}
{{- /* One folder serves one console. It stays ready in an outage, when look-ups still work. */}}
{{- $own := merge (dict "replicas" 1 "strategy" "Recreate") .Values.console }}
{{- $self := dict "root" . "part" "console" "own" $own "args" (list "console") "readyPath" "/healthz" "volume" $own.storage "mode" "ReadWriteOnce" }}
{{- $folder := "/var/lib/paynopay/console" }}
{{- $user := $own.firstUser }}
{{- if not (or (and $user.name $user.password.name $user.password.key) (include "paynopay.has" (list $self "PAYNOPAY_CONSOLE_GROUPS"))) }}
{{- fail "the console does not start with no users: set console.firstUser's name and password, or console.secretFiles.PAYNOPAY_CONSOLE_GROUPS" }}
{{- end }}
{{- $_ := set $self "variables" (dict "PAYNOPAY_CONSOLE_DIR" $folder "PAYNOPAY_TIME_ZONE" $own.timeZone) }}
{{- $_ := set $self "claim" (dict "name" ($own.storage.existingClaim | default (include "paynopay.name" $self)) "path" $folder) }}
{{- if $user.name }}
{{- $_ := set $self "spec" (dict "initContainers" (list (include "paynopay.firstUser" $self | fromYaml))) }}
{{- end }}
{{- include "paynopay.service" $self }}
---
{{ include "paynopay.claim" $self }}
{{- end }}
