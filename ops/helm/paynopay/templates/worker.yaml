{{- $worker := .Values.worker }}
{{- $self := dict "root" . "part" "worker" }}
{{- $bundles := dict "root" . "part" "bundles" "volume" .Values.bundles "mode" "ReadWriteMany" }}
{{- $folder := "/var/lib/paynopay/bundles" }}
{{- if eq (empty $worker.bundle) (empty $worker.policy) }}
{{- fail "set either worker.bundle (a folder within the bundles volume) or worker.policy (a policy's text)" }}
{{- end }}
{{- if not (or $worker.redis $worker.secretEnv.PAYNOPAY_REDIS) }}
{{- fail "set worker.redis to a URL, or name a Secret in worker.secretEnv.PAYNOPAY_REDIS" }}
{{- end }}
{{- $variables := dict "PAYNOPAY_REDIS" $worker.redis "PAYNOPAY_BUNDLES" $folder "PAYNOPAY_METRICS_HOST" "::" "PAYNOPAY_METRICS_PORT" 9464 }}
{{- $annotations := deepCopy $worker.podAnnotations }}
{{- $first := list "--bundle" (print $folder "/" $worker.bundle) }}
{{- if $worker.policy }}
{{- $first = list "--policy" "/etc/paynopay/policy/policy.toml" }}
{{- $_ := set $annotations "checksum/policy" (sha256sum $worker.policy) }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "paynopay.metadata" $self | nindent 2 }}
spec:
  replicas: {{ $worker.replicas }}
  strategy:
    type: {{ $worker.strategy }}
    {{- if eq $worker.strategy "RollingUpdate" }}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  selector:
    matchLabels:
      {{- include "paynopay.selector" $self | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "paynopay.podLabels" $self | nindent 8 }}
      annotations: {{ toJson $annotations }}
    spec:
      {{- include "paynopay.pod" $self | nindent 6 }}
      containers:
        - name: worker
          {{- include "paynopay.container" $self | nindent 10 }}
          args: {{ concat (list "serve") $first $worker.args | toJson }}
          env:
            {{- include "paynopay.env" (merge (dict "variables" $variables) $self) | trim | nindent 12 }}
          ports: [{name: metrics, containerPort: 9464}]
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          volumeMounts:
            {{- include "paynopay.mounts" $self | nindent 12 }}
            - {name: bundles, mountPath: {{ $folder }}}
            {{- if $worker.policy }}
            - {name: policy, mountPath: /etc/paynopay/policy, readOnly: true}
            {{- end }}
      volumes:
        {{- include "paynopay.volumes" $self | nindent 8 }}
        - name: bundles
          persistentVolumeClaim:
            claimName: {{ .Values.bundles.existingClaim | default (include "paynopay.name" $bundles) | quote }}
        {{- if $worker.policy }}
        - name: policy
          configMap: {name: {{ include "paynopay.name" $self }}}
        {{- end }}
---
# Its name gives Prometheus every worker's address, and above all those that are not ready.
apiVersion: v1
kind: Service
metadata:
  {{- include "paynopay.metadata" $self | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "paynopay.selector" $self | nindent 4 }}
  ports: [{name: metrics, port: 9464, targetPort: metrics}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "paynopay.metadata" $self | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow # in an outage none is ready, and nodes must still drain
  selector:
    matchLabels:
      {{- include "paynopay.selector" $self | nindent 6 }}
{{- if $worker.policy }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "paynopay.metadata" $self | nindent 2 }}
data:
  policy.toml: {{ toJson $worker.policy }}
{{- end }}
{{- if not .Values.bundles.existingClaim }}
---
{{ include "paynopay.claim" $bundles }}
{{- end }}
