{{/*
Each of these takes the chart's `root`, the name of a `part`, and the part's values as `own`.
`helm upgrade --reuse-values` brings no new default, so any value may be missing.
*/}}

{{- define "paynopay.name" -}}
{{ .root.Release.Name }}-{{ .part }}
{{- end }}

{{- define "paynopay.selector" -}}
app.kubernetes.io/name: paynopay
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/component: {{ .part }}
{{- end }}

{{/* May also take further `labels`. */}}
{{- define "paynopay.metadata" -}}
name: {{ include "paynopay.name" . }}
namespace: {{ .root.Release.Namespace | quote }}
labels:
  {{- $ours := include "paynopay.selector" . | fromYaml }}
  {{- $_ := set $ours "app.kubernetes.io/managed-by" .root.Release.Service }}
  {{- merge $ours (.labels | default dict) | toYaml | nindent 2 }}
{{- end }}

{{/* The parts that listen on a port and are enabled, as JSON. It takes only the root. */}}
{{- define "paynopay.services" -}}
{{- $parts := list "worker" }}
{{- range list "shadow" "api" "connect" "console" }}
{{- if (get $.Values . | default dict).enabled }}
{{- $parts = append $parts . }}
{{- end }}
{{- end }}
{{- toJson $parts }}
{{- end }}

{{/* The part's one port, as JSON. */}}
{{- define "paynopay.port" -}}
{{- $number := get (dict "worker" 9464 "shadow" 9464 "connect" 9465 "api" 8480 "console" 8470) .part }}
{{- $name := "metrics" }}
{{- if has .part (list "api" "console") }}
{{- $name = ternary "https" "http" (include "paynopay.has" (list . (printf "PAYNOPAY_%s_CERT_FILE" (upper .part))) | empty | not) }}
{{- end }}
{{- dict "name" $name "containerPort" $number | toJson }}
{{- end }}

{{/* The part's `secretFiles` over those of every part, as JSON. */}}
{{- define "paynopay.secretFiles" -}}
{{ merge (deepCopy (.own.secretFiles | default dict)) (.root.Values.secretFiles | default dict) | toJson }}
{{- end }}

{{/* Takes a list: the usual argument, and a variable. It is empty unless the user has set that. */}}
{{- define "paynopay.has" -}}
{{- $self := first . }}
{{- range list $self.own.env $self.own.secretEnv $self.own.secretFiles $self.root.Values.env $self.root.Values.secretFiles }}
{{- if hasKey (. | default dict) (last $) }}yes{{ end }}
{{- end }}
{{- end }}

{{- define "paynopay.redis" -}}
{{- $url := .own.redis | default .root.Values.worker.redis }}
{{- if not (or $url (include "paynopay.has" (list . "PAYNOPAY_REDIS"))) }}
{{- fail (printf "set %s.redis to a URL, or name a Secret in %s.secretEnv.PAYNOPAY_REDIS" .part .part) }}
{{- end }}
{{- $url }}
{{- end }}

{{- define "paynopay.container" -}}
image: {{ .own.image | default .root.Values.image | required "set `image`: build one from ops/container/Dockerfile" | quote }}
securityContext:
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
resources: {{ .own.resources | default dict | toJson }}
{{- end }}

{{/* Also takes `variables`, which are the part's own. The user's go on top. */}}
{{- define "paynopay.env" -}}
{{- $values := .root.Values }}
{{- $secretEnv := .own.secretEnv | default dict }}
{{- $plain := dict "PAYNOPAY_NAME" $values.name "PAYNOPAY_LOG_FORMAT" $values.logFormat }}
{{- $_ := set $plain "PAYNOPAY_KAFKA" (required "set `kafka` to the brokers, as HOST:PORT" $values.kafka) }}
{{- $plain = mergeOverwrite $plain .variables ($values.env | default dict) (.own.env | default dict) }}
{{- range $variable, $_ := include "paynopay.secretFiles" . | fromJson }}
{{- $_ := set $plain $variable (print "/etc/paynopay/secrets/" $variable) }}
{{- end }}
{{- range $variable, $value := $plain }}
{{- $text := ternary $value (toJson $value) (kindIs "string" $value) }}
{{- if or (regexMatch "(PASSWORD|SECRET|SECRET_ACCESS_KEY|SESSION_TOKEN)$" $variable) (regexMatch "://[^/@]*:[^/@]*@|(password|secret) *=" $text) }}
{{- fail (printf "%s holds a secret: put it in a Secret, and name that in %s.secretEnv" $variable $.part) }}
{{- end }}
{{- if not (hasKey $secretEnv $variable) }}
- name: {{ quote $variable }}
  value: {{ quote $text }}
{{- end }}
{{- end }}
{{- range $variable, $secret := $secretEnv }}
- name: {{ quote $variable }}
  valueFrom:
    secretKeyRef: {{ toJson $secret }}
{{- end }}
{{- end }}

{{/*
A pod's template. It also takes:
  container   the command, probes and so on
  variables   as for paynopay.env
  file        optional: the `name` and `text` of one that is mounted in /etc/paynopay/config
  claim       optional: the `name` of one, its `path`, and `readOnly`
  spec        optional: further fields of the pod's spec
  job         optional: the Prometheus job that it belongs to
*/}}
{{- define "paynopay.pod" -}}
{{- $secretFiles := include "paynopay.secretFiles" . | fromJson }}
{{- $labels := include "paynopay.selector" . | fromYaml }}
{{- with .job }}{{ $_ := set $labels "paynopay/job" . }}{{ end }}
{{- $annotations := deepCopy (.own.podAnnotations | default dict) }}
{{- with .file }}{{ $_ := set $annotations "checksum/config" (sha256sum .text) }}{{ end -}}
metadata:
  labels: {{ merge $labels (.own.podLabels | default dict) | toJson }}
  annotations: {{ toJson $annotations }}
spec:
  # A Service named paynopay-console would set PAYNOPAY_CONSOLE_PORT to tcp://…
  enableServiceLinks: false
  automountServiceAccountToken: false
  terminationGracePeriodSeconds: 60 # for a worker's last checkpoint, or the API's last call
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
  {{- range $key, $value := merge (pick .own "serviceAccountName" "nodeSelector" "tolerations" "affinity") (.spec | default dict) }}
  {{- with $value }}
  {{ $key }}: {{ toJson . }}
  {{- end }}
  {{- end }}
  containers:
    - name: {{ .part }}
      {{- include "paynopay.container" . | nindent 6 }}
      {{- toYaml .container | nindent 6 }}
      env:
        {{- include "paynopay.env" . | trim | nindent 8 }}
      volumeMounts:
        - {name: tmp, mountPath: /tmp}
        {{- if $secretFiles }}
        - {name: secrets, mountPath: /etc/paynopay/secrets, readOnly: true}
        {{- end }}
        {{- if .file }}
        - {name: config, mountPath: /etc/paynopay/config, readOnly: true}
        {{- end }}
        {{- with .claim }}
        - {name: {{ base .path }}, mountPath: {{ .path }}, readOnly: {{ .readOnly | default false }}}
        {{- end }}
  volumes:
    - {name: tmp, emptyDir: {}}
    {{- with $secretFiles }}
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
    {{- if .file }}
    - name: config
      configMap: {name: {{ include "paynopay.name" . }}}
    {{- end }}
    {{- with .claim }}
    - name: {{ base .path }}
      persistentVolumeClaim: {claimName: {{ quote .name }}}
    {{- end }}
{{- end }}

{{/* A Deployment, with the ConfigMap of its `file`. It takes what paynopay.pod does. */}}
{{- define "paynopay.deployment" -}}
{{- $replicas := .own.replicas }}
{{- $asked := toString $replicas }}
{{- /*
Helm 4 refuses to change a count that something else has set. So a count that was scaled stays
until `replicas` itself changes. The annotation is what that was; chart 0.1 wrote none.
*/}}
{{- with lookup "apps/v1" "Deployment" .root.Release.Namespace (include "paynopay.name" .) }}
{{- $before := dig "annotations" "paynopay/replicas" "" .metadata }}
{{- range .metadata.managedFields }}
{{- if eq (.subresource | default "") "scale" }}{{ $before = $before | default $asked }}{{ end }}
{{- end }}
{{- if and (eq $before $asked) (not (kindIs "invalid" $replicas)) }}{{ $replicas = .spec.replicas }}{{ end }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "paynopay.metadata" . | nindent 2 }}
  annotations: {paynopay/replicas: {{ quote $asked }}}
spec:
  {{- if not (kindIs "invalid" $replicas) }}
  replicas: {{ $replicas }}
  {{- end }}
  strategy:
    {{- if eq (.own.strategy | default "") "Recreate" }}
    type: Recreate
    {{- else }}
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  selector:
    matchLabels:
      {{- include "paynopay.selector" . | nindent 6 }}
  template:
    {{- include "paynopay.pod" . | nindent 4 }}
{{- with .file }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "paynopay.metadata" $ | nindent 2 }}
data:
  {{ .name }}: {{ toJson .text }}
{{- end }}
{{- end }}

{{/*
A Deployment that listens, with its Service. In place of `container` it takes its command's `args`,
and the `readyPath` of its readiness probe: with none, probes only open a connection.
*/}}
{{- define "paynopay.service" -}}
{{- $port := include "paynopay.port" . | fromJson }}
{{- $alive := dict "tcpSocket" (dict "port" $port.name) }}
{{- $ready := $alive }}
{{- with .readyPath }}
{{- $scheme := ternary "HTTPS" "HTTP" (eq $port.name "https") }}
{{- $alive = dict "httpGet" (dict "path" "/healthz" "port" $port.name "scheme" $scheme) }}
{{- $ready = dict "httpGet" (dict "path" . "port" $port.name "scheme" $scheme) }}
{{- end }}
{{- $container := dict "args" (concat .args (.own.args | default list)) "ports" (list $port) }}
{{- $_ := set $container "startupProbe" (merge (dict "periodSeconds" 5 "timeoutSeconds" 5 "failureThreshold" 60) $alive) }}
{{- $_ := set $container "livenessProbe" (merge (dict "timeoutSeconds" 5 "failureThreshold" (ternary 3 6 (eq $port.name "metrics"))) $alive) }}
{{- $_ := set $container "readinessProbe" (merge (dict "periodSeconds" 5 "timeoutSeconds" 5) $ready) }}
{{- $_ := set . "container" $container }}
{{- $_ := set . "job" (trimSuffix "-worker" (print "paynopay-" .part)) }}
{{- $prefix := ternary "PAYNOPAY_METRICS" (print "PAYNOPAY_" (upper .part)) (eq $port.name "metrics") }}
{{- $_ := set . "variables" (merge (dict (print $prefix "_HOST") "::" (print $prefix "_PORT") $port.containerPort) (.variables | default dict)) }}
{{- include "paynopay.deployment" . }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "paynopay.metadata" . | nindent 2 }}
spec:
  {{- if eq $port.name "metrics" }}
  # Its name gives Prometheus every pod's address, and above all those that are not ready.
  clusterIP: None
  publishNotReadyAddresses: true
  {{- end }}
  selector:
    {{- include "paynopay.selector" . | nindent 4 }}
  ports: [{name: {{ $port.name }}, port: {{ $port.containerPort }}, targetPort: {{ $port.name }}}]
{{- end }}

{{- define "paynopay.disruptionBudget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "paynopay.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow # in an outage none is ready, and nodes must still drain
  selector:
    matchLabels:
      {{- include "paynopay.selector" . | nindent 6 }}
{{- end }}

{{/* Also takes `volume` and `mode`. What it holds cannot be made again, so it outlives the release. */}}
{{- define "paynopay.claim" -}}
{{- if not .volume.existingClaim -}}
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
    requests: {storage: {{ .volume.size | default "1Gi" | quote }}}
{{- end }}
{{- end }}
