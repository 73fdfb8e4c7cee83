{{- /* It prunes first and by count, so that backups which fail never use up those that did not. */}}
{{- define "paynopay.backupScript" -}}
set -eu
cd "$1"
find . -maxdepth 1 -name '.paynopay-*.partial' -mtime +0 -delete
find . -maxdepth 1 -name 'paynopay-*Z.gz' | sort -r | tail -n "+$2" | xargs -r rm
shift 2
exec paynopay state backup --output "paynopay-$(date -u +%Y%m%dT%H%M%SZ).gz" "$@"
{{- end }}

{{- if (.Values.backup).enabled }}
{{- $own := .Values.backup }}
{{- $folder := "/var/lib/paynopay/backups" }}
{{- $self := dict "root" . "part" "backup" "own" $own "volume" $own.storage "mode" "ReadWriteOnce" }}
{{- $_ := set $self "variables" (dict "PAYNOPAY_REDIS" (include "paynopay.redis" $self)) }}
{{- $_ := set $self "claim" (dict "name" ($own.storage.existingClaim | default (include "paynopay.name" $self)) "path" $folder) }}
{{- $command := list "sh" "-c" (include "paynopay.backupScript" .) "backup" $folder (toString $own.keep) }}
{{- $job := dict "container" (dict "command" (concat $command ($own.args | default list))) "spec" (dict "restartPolicy" "Never") -}}
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- include "paynopay.metadata" $self | nindent 2 }}
spec:
  schedule: {{ quote $own.schedule }}
  timeZone: {{ quote $own.timeZone }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 3
      activeDeadlineSeconds: 21600 # or a pod that never starts would block every later backup
      template:
        {{- include "paynopay.pod" (merge $job $self) | nindent 8 }}
---
{{ include "paynopay.claim" $self }}
---
{{- /* Idle, with the backups and an operator's users: scale it up to run commands. */}}
{{- $admin := omit $self "own" }}
{{- $_ := set $admin "part" "admin" }}
{{- $_ := set $admin "own" (mergeOverwrite (deepCopy $own) (dict "strategy" "Recreate")) }}
{{- $_ := set $admin.own "replicas" 0 }}
{{- $_ := set $admin "container" (dict "command" (list "sh" "-c" "trap 'exit 0' TERM; sleep infinity & wait") "workingDir" $folder) }}
{{ include "paynopay.deployment" $admin }}
{{- end }}
