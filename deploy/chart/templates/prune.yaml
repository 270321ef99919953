{{- if and (include "actuary.enabled" .) .Values.prune.enabled .Values.publish }}
{{- $name := print (include "actuary.fullname" .) "-prune" }}
{{- $hook := include "actuary.pruneHook" . | fromYaml }}
# The account exists only while the Job runs, after the agents and their rights have gone.
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "actuary.componentMetadata" (list . "prune") | nindent 2 }}
  annotations: {{ toJson $hook }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "actuary.componentClusterMetadata" (list . "prune") | nindent 2 }}
  annotations: {{ toJson $hook }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, patch]}
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
---
# The controller's placeholders and the test's pod are in this namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "actuary.componentMetadata" (list . "prune") | nindent 2 }}
  annotations: {{ toJson $hook }}
rules:
  {{- if or .Values.admissionPolicy.enabled .Values.controller.enabled }}
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
  {{- else }}
  - {apiGroups: [""], resources: [pods], resourceNames: [{{ include "actuary.fullname" . }}-test], verbs: [delete]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "actuary.componentMetadata" (list . "prune") | nindent 2 }}
  annotations: {{ toJson $hook }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ include "actuary.namespace" . | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "actuary.componentClusterMetadata" (list . "prune") | nindent 2 }}
  annotations: {{ toJson $hook }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ include "actuary.namespace" . | quote }}}
{{- $subject := dict "kind" "ServiceAccount" "name" $name "namespace" (include "actuary.namespace" .) }}
---
{{ include "actuary.statusRights" (list . "prune-status" (list "delete") (list $subject) $hook) }}
{{- if include "actuary.needsQuota" . }}
---
# The agents' quota has gone with them.
apiVersion: v1
kind: ResourceQuota
metadata:
  {{- include "actuary.componentMetadata" (list . "prune") | nindent 2 }}
  annotations: {{ toJson $hook }}
spec:
  {{- include "actuary.quotaSpec" . | nindent 2 }}
{{- end }}
{{- if .Values.networkPolicy.enabled }}
---
# The agents' NetworkPolicy has gone with them, and the namespace may deny all other traffic.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "actuary.componentMetadata" (list . "prune") | nindent 2 }}
  annotations: {{ toJson $hook }}
spec:
  podSelector:
    matchLabels:
      {{- include "actuary.componentSelector" "prune" | nindent 6 }}
  policyTypes: [Ingress, Egress]
  egress:
    {{- include "actuary.egress" . | nindent 4 }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "actuary.componentMetadata" (list . "prune") | nindent 2 }}
  annotations: {{ merge (dict "helm.sh/hook-weight" "1") $hook | toJson }}
spec:
  backoffLimit: 2
  template:
    metadata:
      labels:
        {{- include "actuary.podLabels" (list . "prune") | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      restartPolicy: Never
      {{- include "actuary.podSpec" . | nindent 6 }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      tolerations: {{ toJson .Values.prune.tolerations }}
      containers:
        - name: prune
          {{- include "actuary.image" . | nindent 10 }}
          args: [prune, --wait=3m, --agent-namespace={{ include "actuary.namespace" . }}]
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- include "actuary.nonRoot" . | nindent 12 }}
{{- end }}

{{- define "actuary.pruneHook" -}}
helm.sh/hook: post-delete
helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
{{- end }}
