{{/* A cluster has one agent on each node, so objects are named "actuary" whatever the release is called. */}}
{{- define "actuary.metadata" -}}
name: actuary
namespace: {{ .Release.Namespace }}
labels:
  app.kubernetes.io/name: actuary
{{- end }}

{{- define "actuary.clusterMetadata" -}}
name: actuary
labels:
  app.kubernetes.io/name: actuary
{{- end }}

{{- define "actuary.selector" -}}
app.kubernetes.io/name: actuary
app.kubernetes.io/component: agent
{{- end }}

{{- define "actuary.image" -}}
image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{- define "actuary.confinement" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
seccompProfile: {type: RuntimeDefault}
{{- end }}

{{/* Not empty if the agent writes a hold on its own pod. */}}
{{- define "actuary.holdsPod" -}}
{{- if and (has "karpenter" .Values.hold.against) (not .Values.dryRun) }}true{{ end }}
{{- end }}

{{/* Not empty if the agent writes a hold on its Node. */}}
{{- define "actuary.holdsNode" -}}
{{- if and (has "cluster-autoscaler" .Values.hold.against) (not .Values.dryRun) }}true{{ end }}
{{- end }}

{{- define "actuary.tokenSecret" -}}
{{- .Values.metrics.tokenSecret | default "actuary-metrics" }}
{{- end }}
