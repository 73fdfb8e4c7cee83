{{- $volume := .Values.bundles }}
{{- $folder := "/var/lib/paynopay/bundles" }}
{{- $bundles := dict "root" . "part" "bundles" "volume" $volume "mode" "ReadWriteMany" }}
{{- $claim := $volume.existingClaim | default (include "paynopay.name" $bundles) }}
{{- $shadow := .Values.shadow | default dict }}
{{- $named := or .Values.worker.bundle (and $shadow.enabled $shadow.bundle) }}
{{- $made := or $named $volume.existingClaim $volume.storageClass $volume.size }}
{{- /* Chart 0.1 made a claim unasked, and that holds the bundles that were promoted under it. */}}
{{- $mounted := or $made (lookup "v1" "PersistentVolumeClaim" .Release.Namespace $claim) }}
{{- if kindIs "bool" $volume.enabled }}
{{- $made = $volume.enabled }}
{{- $mounted = $volume.enabled }}
{{- end }}
{{- if and $named (not $mounted) }}
{{- fail "a `bundle` is a folder within the bundles volume, and bundles.enabled is false" }}
{{- end }}

{{- range $part := ternary (list "worker" "shadow") (list "worker") ($shadow.enabled | default false) }}
{{- $own := get $.Values $part }}
{{- $self := dict "root" $ "part" $part "own" $own "readyPath" "/readyz" }}
{{- if ne 1 (list $own.policy $own.bundlePath $own.bundle | compact | len) }}
{{- fail (printf "set one of %s.policy (a policy's text), .bundlePath (a folder within the image) and .bundle (one within the bundles volume)" $part) }}
{{- end }}
{{- $args := list "serve" "--bundle" ($own.bundlePath | default (print $folder "/" $own.bundle)) }}
{{- with $own.policy }}
{{- $args = list "serve" "--policy" "/etc/paynopay/config/policy.toml" }}
{{- $_ := set $self "file" (dict "name" "policy.toml" "text" .) }}
{{- end }}
{{- $variables := dict "PAYNOPAY_REDIS" (include "paynopay.redis" $self) }}
{{- if eq $part "shadow" }}
{{- $args = append $args "--shadow" }}
{{- if $own.bundle }}{{ $_ := set $self "claim" (dict "name" $claim "path" $folder "readOnly" true) }}{{ end }}
{{- else if $mounted }}
{{- $_ := set $self "claim" (dict "name" $claim "path" $folder) }}
{{- $_ := set $variables "PAYNOPAY_BUNDLES" $folder }}
{{- end }}
{{- $_ := set $self "args" $args }}
{{- $_ := set $self "variables" $variables }}
---
{{ include "paynopay.service" $self }}
{{- end }}
---
{{ include "paynopay.disruptionBudget" (dict "root" . "part" "worker") }}
{{- if $made }}
---
{{ include "paynopay.claim" $bundles }}
{{- end }}
