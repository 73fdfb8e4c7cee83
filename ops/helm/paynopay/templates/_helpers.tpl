{{/* Each of these takes the chart's `root`, and a `part`: worker, console or bundles. */}}

{{- define "paynopay.name" -}}
{{ .root.Release.Name }}-{{ .part }}
{{- end }}

{{- define "paynopay.selector" -}}
app.kubernetes.io/name: paynopay
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/component: {{ .part }}
{{- end }}

{{- define "paynopay.metadata" -}}
name: {{ include "paynopay.name" . }}
namespace: {{ .root.Release.Namespace | quote }}
labels:
  {{- include "paynopay.selector" . | nindent 2 }}
  app.kubernetes.io/managed-by: {{ .root.Release.Service }}
{{- end }}

{{- define "paynopay.podLabels" -}}
{{ merge (include "paynopay.selector" . | fromYaml) (get .root.Values .part).podLabels | toYaml }}
{{- end }}

{{- define "paynopay.pod" -}}
{{- $own := get .root.Values .part -}}
# A Service named paynopay-console would set PAYNOPAY_CONSOLE_PORT to tcp://…
enableServiceLinks: false
automountServiceAccountToken: false
terminationGracePeriodSeconds: 60 # to finish the batch and save a checkpoint
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- with .root.Values.imagePullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $key := list "serviceAccountName" "nodeSelector" "tolerations" "affinity" }}
{{- with get $own $key }}
{{ $key }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}

{{- define "paynopay.container" -}}
image: {{ required "set `image`: build one from ops/container/Dockerfile" .root.Values.image | quote }}
securityContext:
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
resources: {{ toJson (get .root.Values .part).resources }}
{{- end }}

{{/* Also takes `variables`, which are the part's own. The user's go on top. */}}
{{- define "paynopay.env" -}}
{{- $values := .root.Values }}
{{- $own := get $values .part }}
{{- $plain := dict "PAYNOPAY_NAME" $values.name "PAYNOPAY_LOG_FORMAT" $values.logFormat }}
{{- $_ := set $plain "PAYNOPAY_KAFKA" (required "set `kafka` to the brokers, as HOST:PORT" $values.kafka) }}
{{- $plain = mergeOverwrite $plain .variables $own.env }}
{{- range $variable, $_ := $own.secretFiles }}
{{- $_ := set $plain $variable (print "/etc/paynopay/secrets/" $variable) }}
{{- end }}
{{- range $variable, $value := $plain }}
{{- $text := ternary $value (toJson $value) (kindIs "string" $value) }}
{{- if or (regexMatch "(PASSWORD|SECRET)$" $variable) (regexMatch "://[^/@]*:[^/@]*@|(password|secret) *=" $text) }}
{{- fail (printf "%s holds a secret: put it in a Secret, and name that in %s.secretEnv" $variable $.part) }}
{{- end }}
{{- if not (hasKey $own.secretEnv $variable) }}
- name: {{ quote $variable }}
  value: {{ quote $text }}
{{- end }}
{{- end }}
{{- range $variable, $secret := $own.secretEnv }}
- name: {{ quote $variable }}
  valueFrom:
    secretKeyRef: {{ toJson $secret }}
{{- end }}
{{- end }}

{{- define "paynopay.mounts" -}}
- {name: tmp, mountPath: /tmp}
{{- if (get .root.Values .part).secretFiles }}
- {name: secrets, mountPath: /etc/paynopay/secrets, readOnly: true}
{{- end }}
{{- end }}

{{- define "paynopay.volumes" -}}
- {name: tmp, emptyDir: {}}
{{- with (get .root.Values .part).secretFiles }}
- name: secrets
  projected:
    defaultMode: 288 # 0440
    sources:
      {{- range $variable, $secret := . }}
      - secret:
          name: {{ quote $secret.name }}
          items: [{key: {{ quote $secret.key }}, path: {{ quote $variable }}}]
      {{- end }}
{{- end }}
{{- end }}

{{/* Also takes `volume` and `mode`. What it holds cannot be made again, so it outlives the release. */}}
{{- define "paynopay.claim" -}}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "paynopay.metadata" . | nindent 2 }}
  annotations: {helm.sh/resource-policy: keep}
spec:
  accessModes: [{{ .mode }}]
  {{- with .volume.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ quote .volume.size }}}
{{- end }}
