{{- if and (include "actuary.enabled" .) .Values.test.enabled }}
{{- $name := print (include "actuary.fullname" .) "-health" }}
{{- $namespace := include "actuary.namespace" . }}
# The account only reads. It is no hook, as `helm test --logs` prints the log of the pod once for each hook of its name.
# Its name is not the pod's, under which a test of an earlier release may have left objects that Helm would not adopt.
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "actuary.componentMetadata" (list . "health") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "actuary.componentClusterMetadata" (list . "health") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "actuary.componentClusterMetadata" (list . "health") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote $namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "actuary.componentMetadata" (list . "health") | nindent 2 }}
rules:
  - {apiGroups: [apps], resources: [daemonsets], resourceNames: [{{ include "actuary.fullname" . | quote }}], verbs: [get]}
  {{- if include "actuary.hasWatchdog" . }}
  - {apiGroups: [apps], resources: [deployments], resourceNames: [{{ include "actuary.fullname" . }}-watchdog], verbs: [get]}
  {{- end }}
  # These say why a pod has not started.
  - {apiGroups: [""], resources: [events, pods], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "actuary.componentMetadata" (list . "health") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote $namespace }}}
{{- if include "actuary.hasWatchdog" . }}
---
{{ include "actuary.statusRights" (list . "health-status" (list "get") (list (dict "kind" "ServiceAccount" "name" $name "namespace" $namespace)) dict) }}
{{- end }}
---
# It has no priority class and no selector of the agent's, so that it still runs where those keep the agents from starting.
apiVersion: v1
kind: Pod
metadata:
  name: {{ print (include "actuary.fullname" .) "-test" | quote }}
  namespace: {{ quote $namespace }}
  labels:
    {{- include "actuary.podLabels" (list . "test") | nindent 4 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-weight: "1"
    # The pod stays until the next test or an uninstall, as `helm test --logs` reads its log after it has ended.
    helm.sh/hook-delete-policy: before-hook-creation
    helm.sh/hook-output-log-policy: hook-failed
spec:
  serviceAccountName: {{ $name }}
  restartPolicy: Never
  {{- omit (include "actuary.podSpec" . | fromYaml) "nodeSelector" "affinity" | toYaml | nindent 2 }}
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: {{ toJson .Values.prune.tolerations }}
  containers:
    - name: test
      {{- include "actuary.image" . | nindent 6 }}
      args:
        - health
        - --agent-namespace={{ $namespace }}
        - --daemonset={{ include "actuary.fullname" . }}
        - --publish={{ .Values.publish }}
        - --wait={{ .Values.test.wait }}
      resources:
        {{- toYaml .Values.resources | nindent 8 }}
      securityContext:
        {{- include "actuary.nonRoot" . | nindent 8 }}
{{- end }}
