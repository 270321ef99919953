{{- if and (include "actuary.enabled" .) (include "actuary.onOpenShift" .) }}
{{- $name := include "actuary.fullname" . }}
apiVersion: security.openshift.io/v1
kind: SecurityContextConstraints
metadata:
  {{- include "actuary.clusterMetadata" . | nindent 2 }}
allowHostDirVolumePlugin: true
allowHostIPC: false
allowHostNetwork: false
allowHostPID: {{ .Values.nameWriters }}
allowHostPorts: false
allowPrivilegeEscalation: false
allowPrivilegedContainer: false
{{- if .Values.nameWriters }}
allowedCapabilities: [SYS_ADMIN]
{{- end }}
readOnlyRootFilesystem: true
requiredDropCapabilities: [ALL]
seccompProfiles: [runtime/default]
volumes: [configMap, emptyDir, hostPath, projected, secret]
fsGroup: {type: RunAsAny}
supplementalGroups: {type: RunAsAny}
{{- $seLinux := .Values.seLinuxOptions }}
{{- if include "actuary.needsRoot" . }}
{{- $seLinux = $seLinux | default (dict "type" "spc_t") }}
# The agent has a user of its own, and its two helpers are root.
runAsUser: {type: RunAsAny}
{{- else }}
runAsUser: {type: MustRunAsRange}
{{- end }}
{{- /*
OpenShift adds the namespace's level to these options and gives them to the pod. It refuses a pod that has the type without
that level, so the DaemonSet sets no options here.
https://github.com/openshift/apiserver-library-go/blob/257b812f3d79dea265c313b35f61388d768738a2/pkg/securitycontextconstraints/sccmatching/matcher.go
*/}}
seLinuxContext:
  type: MustRunAs
  {{- with $seLinux }}
  seLinuxOptions: {{ toJson . }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "actuary.componentMetadata" (list . "scc") | nindent 2 }}
rules:
  - {apiGroups: [security.openshift.io], resources: [securitycontextconstraints], resourceNames: [{{ quote $name }}], verbs: [use]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "actuary.componentMetadata" (list . "scc") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-scc}
subjects:
  - {kind: ServiceAccount, name: {{ quote $name }}, namespace: {{ include "actuary.namespace" . | quote }}}
{{- end }}
