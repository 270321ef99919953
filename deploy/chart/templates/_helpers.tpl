{{/*
Every template starts with `if include "actuary.enabled" .`, and takes its names, namespace and labels from here.
Text from a value goes through `quote` or `toJson`, unless the schema gives it a pattern that YAML cannot misread.
A value is at the top of values.yaml, or directly in a section there. After changing that file, run `make manifests`.
*/}}

{{/*
Gives each missing value its default. `helm upgrade --reuse-values` renders with the values.yaml of the chart that is
installed, which lacks the newer values. Helm hides this chart's values.yaml from templates, so files/ has a copy.

A user removes a default by setting it to null, and it is then missing too. So nothing is filled in below a section, nor are
the values that every release has had and that can be left out.
*/}}
{{- define "actuary.fillDefaults" -}}
{{- $defaults := .Files.Get "files/defaults.yaml" | fromYaml }}
{{- range $name, $default := omit $defaults "affinity" "nodeSelector" "priorityClassName" "resources" "stateDir" "tolerations" }}
{{- if not (hasKey $.Values $name) }}
{{- $_ := set $.Values $name $default }}
{{- else if kindIs "map" $default }}
{{- $section := get $.Values $name }}
{{- range $key, $value := $default }}
{{- if not (hasKey $section $key) }}
{{- $_ := set $section $key $value }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/* Not empty unless enabled is false. */}}
{{- define "actuary.enabled" -}}
{{- include "actuary.fillDefaults" . }}
{{- if .Values.enabled }}true{{ end }}
{{- end }}

{{/* A cluster has one agent on each node, so the names of objects do not depend on the name of the release. */}}
{{- define "actuary.fullname" -}}
{{- .Values.fullnameOverride | default .Values.nameOverride | default "actuary" }}
{{- end }}

{{- define "actuary.namespace" -}}
{{- .Values.namespaceOverride | default .Release.Namespace }}
{{- end }}

{{/* The labels of every object. The plugin finds the agents by app.kubernetes.io/name, so no value changes it. */}}
{{- define "actuary.labels" -}}
{{- $own := dict "app.kubernetes.io/name" "actuary" "app.kubernetes.io/instance" .Release.Name }}
{{- $_ := set $own "app.kubernetes.io/version" (.Chart.AppVersion | replace "+" "_") }}
{{- merge $own .Values.commonLabels | toYaml }}
{{- end }}

{{/* The same with more labels. It takes (list . LABELS). */}}
{{- define "actuary.labelsWith" -}}
{{- $more := deepCopy (last . | default dict) }}
{{- merge $more (include "actuary.labels" (first .) | fromYaml) | toYaml }}
{{- end }}

{{/* The metadata of the agent's objects. */}}
{{- define "actuary.metadata" -}}
namespace: {{ include "actuary.namespace" . | quote }}
{{ include "actuary.clusterMetadata" . }}
{{- end }}

{{- define "actuary.clusterMetadata" -}}
name: {{ include "actuary.fullname" . | quote }}
labels:
  {{- include "actuary.labels" . | nindent 2 }}
{{- end }}

{{/* The metadata of another component's objects. (list . "prune") gives the name actuary-prune. */}}
{{- define "actuary.componentMetadata" -}}
namespace: {{ include "actuary.namespace" (first .) | quote }}
{{ include "actuary.componentClusterMetadata" . }}
{{- end }}

{{- define "actuary.componentClusterMetadata" -}}
name: {{ include "actuary.fullname" (first .) }}-{{ last . }}
labels:
  {{- include "actuary.labelsWith" (list (first .) (dict "app.kubernetes.io/component" (last .))) | nindent 2 }}
{{- end }}

{{/* Selects the pods of a component. It takes the component's name. */}}
{{- define "actuary.componentSelector" -}}
app.kubernetes.io/name: actuary
app.kubernetes.io/component: {{ . }}
{{- end }}

{{- define "actuary.selector" -}}
{{ include "actuary.componentSelector" "agent" }}
{{- end }}

{{/* The labels of a component's pods. It takes (list . "agent"). */}}
{{- define "actuary.podLabels" -}}
{{- $selector := include "actuary.componentSelector" (last .) | fromYaml }}
{{- include "actuary.labelsWith" (list (first .) (merge $selector (first .).Values.podLabels)) }}
{{- end }}

{{/* A container's image and imagePullPolicy. */}}
{{- define "actuary.image" -}}
{{- $name := .Values.image.repository }}
{{- $registry := .Values.global.imageRegistry | default .Values.image.registry }}
{{- $hasRegistry := regexMatch "^(localhost|[^/]*[.:][^/]*)/" $name }}
{{- if and $registry (not $hasRegistry) }}
{{- $name = print $registry "/" $name }}
{{- end }}
{{- /* A values file gives a tag such as 20260101 as a float, which toJson prints with no exponent. */}}
{{- $tag := .Values.image.tag | default .Chart.AppVersion }}
{{- $name = print $name ":" (ternary $tag (toJson $tag) (kindIs "string" $tag)) }}
{{- with .Values.image.digest }}
{{- $name = print $name "@" . }}
{{- end -}}
image: {{ quote $name }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{/* What the specs of all pods share: the pull secrets, and the nodes that can run the image. */}}
{{- define "actuary.podSpec" -}}
{{- $secrets := .Values.imagePullSecrets }}
{{- range .Values.global.imagePullSecrets }}
{{- $secrets = append $secrets (ternary (dict "name" .) . (kindIs "string" .)) }}
{{- end -}}
enableServiceLinks: false
{{- with uniq $secrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- with .Values.nodeSelector }}
nodeSelector:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.affinity }}
affinity:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* The part of the securityContext that all containers share. */}}
{{- define "actuary.confinement" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
seccompProfile: {type: RuntimeDefault}
{{- end }}

{{/* The whole securityContext of a container that needs no root. OpenShift picks the user itself, and refuses a fixed one. */}}
{{- define "actuary.nonRoot" -}}
{{ include "actuary.confinement" . }}
runAsNonRoot: true
{{- if not (include "actuary.onOpenShift" .) }}
runAsUser: 65534
runAsGroup: 65534
{{- end }}
{{- end }}

{{/* Not empty on OpenShift. */}}
{{- define "actuary.onOpenShift" -}}
{{- $setting := toString .Values.openshift.enabled }}
{{- $detected := and (eq $setting "auto") (.Capabilities.APIVersions.Has "security.openshift.io/v1") }}
{{- if or $detected (eq $setting "true") }}true{{ end }}
{{- end }}

{{/* Not empty if the agent reads pods in the name of its node. The gate ConstrainedImpersonation is on by default from 1.36. */}}
{{- define "actuary.confinesReads" -}}
{{- $setting := toString .Values.confineReads }}
{{- $isPossible := semverCompare ">=1.36.0-0" .Capabilities.KubeVersion.Version }}
{{- if or (eq $setting "true") (and (eq $setting "auto") $isPossible) }}true{{ end }}
{{- end }}

{{/* Not empty if there is the Role for diagnosis. It allows a port-forward to every pod of the namespace, which RBAC cannot narrow. */}}
{{- define "actuary.hasDiagnoseRole" -}}
{{- $setting := toString .Values.diagnoseRole.enabled }}
{{- $sharesWithParent := and (contains "/charts/" .Template.BasePath) (not .Values.namespaceOverride) }}
{{- $isOwn := and (has (include "actuary.namespace" .) (list "actuary" "actuary-system")) (not $sharesWithParent) }}
{{- if or (eq $setting "true") (and (eq $setting "auto") $isOwn) }}true{{ end }}
{{- end }}

{{/* Not empty if a container of the agent's pod runs as root. The socket and the state directory belong to root. */}}
{{- define "actuary.needsRoot" -}}
{{- if or .Values.cri.enabled .Values.stateDir .Values.nameWriters }}true{{ end }}
{{- end }}

{{/* Which pods get the condition, or empty for none. YAML reads a bare off as false. */}}
{{- define "actuary.podConditions" -}}
{{- $mode := .Values.podConditions | default "off" }}
{{- if and .Values.publish .Values.admissionPolicy.enabled (ne $mode "off") }}{{ $mode }}{{ end }}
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
{{- .Values.metrics.tokenSecret | default (print (include "actuary.fullname" .) "-metrics") }}
{{- end }}

{{/* The system priority classes that the chart's pods have, in quotes and with commas between them. */}}
{{- define "actuary.systemClasses" -}}
{{- $classes := list }}
{{- range list .Values.priorityClassName (and .Values.controller.enabled .Values.controller.priorityClassName) }}
{{- if hasPrefix "system-" (toString .) }}
{{- $classes = append $classes (quote .) }}
{{- end }}
{{- end }}
{{- uniq $classes | join ", " }}
{{- end }}

{{/* Not empty if the pods need a ResourceQuota. In kube-system they do not, and ours would count the cluster's own pods. */}}
{{- define "actuary.needsQuota" -}}
{{- $inKubeSystem := eq (include "actuary.namespace" .) "kube-system" }}
{{- if and .Values.resourceQuota.enabled (include "actuary.systemClasses" .) (not $inKubeSystem) }}true{{ end }}
{{- end }}

{{/* GKE admits a system priority class only where a quota names it. The quota need not limit anything. */}}
{{- define "actuary.quotaSpec" -}}
hard: {pods: 1G}
scopeSelector:
  matchExpressions:
    - {scopeName: PriorityClass, operator: In, values: [{{ include "actuary.systemClasses" . }}]}
{{- end }}

{{/* The egress rules of a NetworkPolicy. A policy sees the API server's own port, and not that of its Service. */}}
{{- define "actuary.egress" -}}
{{- with .Values.networkPolicy.egress }}
{{- toYaml . }}
{{- else -}}
- ports: [{port: 443}, {port: 6443}, {port: 8443}, {port: 16443}]
- ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
{{- end }}
{{- end }}
