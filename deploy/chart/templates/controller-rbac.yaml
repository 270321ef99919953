{{- if and (include "actuary.enabled" .) .Values.controller.enabled }}
{{- $name := print (include "actuary.fullname" .) "-controller" }}
{{- $subject := dict "kind" "ServiceAccount" "name" $name "namespace" (include "actuary.namespace" .) }}
{{- $acts := not (include "actuary.controllerDryRun" .) }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "actuary.componentMetadata" (list . "controller") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "actuary.componentClusterMetadata" (list . "controller") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [nodes, pods], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  {{- if $acts }}
  - {apiGroups: [""], resources: [nodes], verbs: [patch]}
  {{- end }}
  {{- if .Values.controller.askTemplates }}
  - {apiGroups: [apps], resources: [replicasets, statefulsets], verbs: [get]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get]}
  # RBAC has no verb for a dry run. The admission policy refuses all else.
  - {apiGroups: [""], resources: [pods], verbs: [create]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "actuary.componentClusterMetadata" (list . "controller") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects: [{{ toJson $subject }}]
{{- if $acts }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "actuary.componentMetadata" (list . "controller") | nindent 2 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [actuary-controller], verbs: [get, update]}
  {{- if include "actuary.makesPlaceholders" . }}
  - {apiGroups: [""], resources: [pods], verbs: [create, patch, delete]}
  {{- else if .Values.admissionPolicy.enabled }}
  # To remove the placeholders that were made before reserving was turned off.
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "actuary.componentMetadata" (list . "controller") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects: [{{ toJson $subject }}]
{{- end }}
{{- end }}
