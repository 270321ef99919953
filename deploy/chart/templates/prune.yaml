{{- if and .Values.prune.enabled .Values.publish }}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded,hook-failed" }}
# The account exists only while the Job runs, after the agents and their rights have gone.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: actuary-prune
  namespace: {{ .Release.Namespace }}
  annotations: {{ toJson $hook }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: actuary-prune
  annotations: {{ toJson $hook }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, patch]}
  - {apiGroups: [""], resources: [pods], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: actuary-prune
  annotations: {{ toJson $hook }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: actuary-prune}
subjects:
  - {kind: ServiceAccount, name: actuary-prune, namespace: {{ .Release.Namespace }}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: actuary-prune
  namespace: {{ .Release.Namespace }}
  annotations: {{ merge (dict "helm.sh/hook-weight" "1") $hook | toJson }}
spec:
  backoffLimit: 2
  template:
    metadata:
      labels: {app.kubernetes.io/name: actuary, app.kubernetes.io/component: prune}
    spec:
      serviceAccountName: actuary-prune
      restartPolicy: Never
      {{- range $field := list "priorityClassName" "imagePullSecrets" "nodeSelector" "affinity" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      tolerations: {{ toJson .Values.prune.tolerations }}
      containers:
        - name: prune
          {{- include "actuary.image" . | nindent 10 }}
          args: [prune, --wait=3m]
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- include "actuary.confinement" . | nindent 12 }}
            runAsUser: 65534
            runAsGroup: 65534
            runAsNonRoot: true
{{- end }}
