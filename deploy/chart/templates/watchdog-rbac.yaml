{{- if and (include "actuary.enabled" .) (include "actuary.hasWatchdog" .) }}
{{- $name := print (include "actuary.fullname" .) "-watchdog" }}
{{- $subject := dict "kind" "ServiceAccount" "name" $name "namespace" (include "actuary.namespace" .) }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "actuary.componentMetadata" (list . "watchdog") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "actuary.componentClusterMetadata" (list . "watchdog") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  {{- if include "actuary.watchdogEndsHolds" . }}
  - {apiGroups: [""], resources: [nodes], verbs: [patch]}
  {{- end }}
  {{- if .Values.admissionPolicy.enabled }}
  # It lists the pods of a node that has no Ready agent.
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "actuary.componentClusterMetadata" (list . "watchdog") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects: [{{ toJson $subject }}]
---
# It watches the agents' pods.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "actuary.componentMetadata" (list . "watchdog") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "actuary.componentMetadata" (list . "watchdog") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects: [{{ toJson $subject }}]
---
{{ include "actuary.statusRights" (list . "status-writer" (list "create" "patch" "list" "watch") (list $subject) dict) }}
---
{{ include "actuary.statusRights" (list . "status-reader" (list "get" "list" "watch") .Values.watchdog.readers dict) }}
{{- end }}

{{/* A Role for the watchdog's ConfigMap, and its binding. It takes (list . NAME VERBS SUBJECTS ANNOTATIONS). */}}
{{- define "actuary.statusRights" -}}
{{- $metadata := include "actuary.componentClusterMetadata" (slice . 0 2) | fromYaml }}
{{- $_ := set $metadata "namespace" "kube-public" }}
{{- with index . 4 }}
{{- $_ := set $metadata "annotations" . }}
{{- end -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [actuary-status], verbs: {{ index . 2 | toJson }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $metadata.name }}}
subjects: {{ index . 3 | toJson }}
{{- end }}
