{{- /*
An agent without confineReads needs the right to read all pods, which this upgrade takes away. These hooks lend it back from before
the upgrade until its end, which with --wait is when the last agent has been replaced. The second pair only deletes the first.
*/}}
{{- if and (include "actuary.enabled" .) .Release.IsUpgrade }}
{{- $name := print (include "actuary.fullname" .) "-upgrade" }}
{{- $installed := lookup "apps/v1" "DaemonSet" (include "actuary.namespace" .) (include "actuary.fullname" .) }}
{{- $confinesNow := and (include "actuary.confinesReads" .) $installed (not (contains "ACTUARY_CONFINE_READS" (toJson $installed.spec))) }}
{{- $hooks := dict }}
{{- if $confinesNow }}
{{- $_ := set $hooks "pre-upgrade" "before-hook-creation" }}
{{- end }}
{{- if or $confinesNow (lookup "rbac.authorization.k8s.io/v1" "ClusterRoleBinding" "" $name) }}
{{- $_ := set $hooks "post-upgrade,post-delete" "before-hook-creation,hook-succeeded" }}
{{- end }}
{{- range $when, $deleted := $hooks }}
{{- $hook := dict "helm.sh/hook" $when "helm.sh/hook-delete-policy" $deleted }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "actuary.componentClusterMetadata" (list $ "upgrade") | nindent 2 }}
  annotations: {{ toJson $hook }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "actuary.componentClusterMetadata" (list $ "upgrade") | nindent 2 }}
  annotations: {{ toJson $hook }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "actuary.fullname" $ | quote }}, namespace: {{ include "actuary.namespace" $ | quote }}}
{{- end }}
{{- end }}
