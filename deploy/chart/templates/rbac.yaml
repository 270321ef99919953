{{- if include "actuary.enabled" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "actuary.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "actuary.clusterMetadata" . | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
  {{- if include "actuary.confinesReads" . }}
  # The agent may act as the node that its token is bound to, and only to read pods.
  - {apiGroups: [authentication.k8s.io], resources: [nodes], verbs: ["impersonate:associated-node"]}
  - {apiGroups: [""], resources: [pods], verbs: ["impersonate-on:associated-node:list", "impersonate-on:associated-node:watch"]}
  {{- else }}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
  {{- end }}
  {{- if .Values.publish }}
  - {apiGroups: [""], resources: [nodes], verbs: [patch]}
  {{- end }}
  {{- if include "actuary.podConditions" . }}
  # Not patch: the API server's refusal of a patch can quote any pod, and comes before the admission policy.
  - {apiGroups: [""], resources: [pods/status], verbs: [update]}
  {{- end }}
  {{- if has "karpenter" .Values.hold.against }}
  # A hold ends when the node's NodeClaim has drifted.
  - {apiGroups: [karpenter.sh], resources: [nodeclaims], verbs: [get]}
  {{- end }}
  {{- if .Values.events }}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "actuary.clusterMetadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "actuary.fullname" . | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "actuary.fullname" . | quote }}, namespace: {{ include "actuary.namespace" . | quote }}}
{{- if include "actuary.hasDiagnoseRole" . }}
---
# Bind this to those who may ask the agents for reports, history and snapshots. These have the names and sizes of all pods.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "actuary.componentMetadata" (list . "diagnose") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get, list]}
  - {apiGroups: [""], resources: [pods/portforward], verbs: [create, get]}
{{- end }}
{{- if include "actuary.holdsPod" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "actuary.metadata" . | nindent 2 }}
rules:
  # The hold is an annotation, which this can write too. With a right to update pods, a refusal could quote any pod's spec.
  - {apiGroups: [""], resources: [pods/status], verbs: [update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "actuary.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "actuary.fullname" . | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "actuary.fullname" . | quote }}, namespace: {{ include "actuary.namespace" . | quote }}}
{{- end }}
{{- end }}
