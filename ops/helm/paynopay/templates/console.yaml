{{- if .Values.console.enabled }}
{{- $console := .Values.console }}
{{- $self := dict "root" . "part" "console" "volume" $console.storage "mode" "ReadWriteOnce" }}
{{- $folder := "/var/lib/paynopay/console" }}
{{- $user := $console.firstUser }}
{{- if not (or (and $user.name $user.password.name $user.password.key) $console.secretFiles.PAYNOPAY_CONSOLE_GROUPS) }}
{{- fail "the console does not start with no users: set console.firstUser's name and password, or console.secretFiles.PAYNOPAY_CONSOLE_GROUPS" }}
{{- end }}
{{- $variables := dict "PAYNOPAY_CONSOLE_DIR" $folder "PAYNOPAY_CONSOLE_HOST" "::" "PAYNOPAY_CONSOLE_PORT" 8470 "PAYNOPAY_TIME_ZONE" $console.timeZone }}
{{- $scheme := ternary "https" "http" (hasKey $console.secretFiles "PAYNOPAY_CONSOLE_CERT_FILE") }}
{{- $health := dict "path" "/healthz" "port" $scheme "scheme" (upper $scheme) | toJson -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "paynopay.metadata" $self | nindent 2 }}
spec:
  # One folder serves one console.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "paynopay.selector" $self | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "paynopay.podLabels" $self | nindent 8 }}
      annotations: {{ toJson $console.podAnnotations }}
    spec:
      {{- include "paynopay.pod" $self | nindent 6 }}
      {{- if $user.name }}
      initContainers:
        - name: first-user
          {{- include "paynopay.container" $self | nindent 10 }}
          command:
            - sh
            - -c
            - >-
              paynopay console user list 2>/dev/null | grep -q . ||
              printenv FIRST_PASSWORD | paynopay console user add -- "$FIRST_USER"
          env:
            - {name: PAYNOPAY_CONSOLE_DIR, value: {{ $folder }}}
            - {name: FIRST_USER, value: {{ quote $user.name }}}
            - name: FIRST_PASSWORD
              valueFrom:
                secretKeyRef: {{ toJson $user.password }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: console, mountPath: {{ $folder }}}
      {{- end }}
      containers:
        - name: console
          {{- include "paynopay.container" $self | nindent 10 }}
          args: {{ prepend $console.args "console" | toJson }}
          env:
            {{- include "paynopay.env" (merge (dict "variables" $variables) $self) | trim | nindent 12 }}
          ports: [{name: {{ $scheme }}, containerPort: 8470}]
          startupProbe:
            httpGet: {{ $health }}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {{ $health }}
            timeoutSeconds: 5
            failureThreshold: 6
          # It stays ready in an outage, when look-ups still work.
          readinessProbe:
            httpGet: {{ $health }}
            timeoutSeconds: 5
          volumeMounts:
            {{- include "paynopay.mounts" $self | nindent 12 }}
            - {name: console, mountPath: {{ $folder }}}
      volumes:
        {{- include "paynopay.volumes" $self | nindent 8 }}
        - name: console
          persistentVolumeClaim:
            claimName: {{ $console.storage.existingClaim | default (include "paynopay.name" $self) | quote }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "paynopay.metadata" $self | nindent 2 }}
spec:
  selector:
    {{- include "paynopay.selector" $self | nindent 4 }}
  ports: [{name: {{ $scheme }}, port: 8470, targetPort: {{ $scheme }}}]
{{- if not $console.storage.existingClaim }}
---
{{ include "paynopay.claim" $self }}
{{- end }}
{{- end }}
