{{- if include "actuary.enabled" . }}
{{- if and .Values.metrics.token .Values.metrics.tokenSecret }}
{{- fail "Set only one of metrics.token and metrics.tokenSecret." }}
{{- end }}
{{- if and (or .Values.podMonitor.enabled .Values.metrics.token) (not .Values.metrics.tokenSecret) }}
{{- $token := b64enc .Values.metrics.token }}
{{- if not $token }}
{{- /* Every cluster has kube-system, so lookup finds nothing only if Helm renders without a cluster. */}}
{{- if not (lookup "v1" "Namespace" "" "kube-system") }}
{{- fail "podMonitor needs a token, and without a cluster (helm template, Argo CD) a generated one would change on each render. Set metrics.tokenSecret to the name of a Secret with the key `token`, or set metrics.token." }}
{{- end }}
{{- $installed := lookup "v1" "Secret" (include "actuary.namespace" .) (include "actuary.tokenSecret" .) }}
{{- $token = dig "data" "token" (randAlphaNum 32 | b64enc) $installed }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "actuary.componentMetadata" (list . "metrics") | nindent 2 }}
data:
  token: {{ quote $token }}
{{- end }}
{{- if .Values.podMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "actuary.fullname" . | quote }}
  namespace: {{ include "actuary.namespace" . | quote }}
  labels:
    {{- include "actuary.labelsWith" (list . .Values.podMonitor.labels) | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "actuary.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      interval: {{ .Values.podMonitor.interval }}
      # The labels namespace, pod and container name the workload, not the agent.
      honorLabels: true
      authorization:
        credentials: {name: {{ include "actuary.tokenSecret" . | quote }}, key: token}
      relabelings:
        - {targetLabel: job, replacement: actuary}
        - {targetLabel: node, sourceLabels: [__meta_kubernetes_pod_node_name]}
        - {action: labeldrop, regex: container}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "actuary.fullname" . | quote }}
  namespace: {{ include "actuary.namespace" . | quote }}
  labels:
    {{- include "actuary.labelsWith" (list . .Values.prometheusRule.labels) | nindent 4 }}
spec:
  {{- $rules := .Files.Get "files/alerts.yaml" | fromYaml }}
  {{- if not (include "actuary.hasWatchdog" .) }}
  {{- $_ := set $rules "groups" (list (first $rules.groups)) }}
  {{- end }}
  {{- /* A link that is no URL would be dead. An earlier default, which --reuse-values keeps, was "docs". */}}
  {{- $docs := .Values.prometheusRule.docsURL | trimSuffix "/" }}
  {{- if contains "://" $docs }}
  {{- range $group := $rules.groups }}
  {{- range $rule := $group.rules }}
  {{- $_ := set $rule.annotations "runbook_url" (printf "%s/reference.md#%s" $docs (lower $rule.alert)) }}
  {{- end }}
  {{- end }}
  {{- end }}
  {{- toYaml $rules | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "actuary.fullname" . }}-dashboard
  namespace: {{ include "actuary.namespace" . | quote }}
  labels:
    {{- include "actuary.labelsWith" (list . .Values.dashboard.labels) | nindent 4 }}
data:
  actuary.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
{{- end }}

{{/* The PodMonitor of a Deployment, if those are on. It takes (list . "controller"). */}}
{{- define "actuary.podMonitorOf" -}}
{{- $root := first . }}
{{- if $root.Values.podMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "actuary.fullname" $root }}-{{ last . }}
  namespace: {{ include "actuary.namespace" $root | quote }}
  labels:
    {{- include "actuary.labelsWith" (list $root $root.Values.podMonitor.labels) | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "actuary.componentSelector" (last .) | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      interval: {{ $root.Values.podMonitor.interval }}
      relabelings:
        - {targetLabel: job, replacement: actuary-{{ last . }}}
{{- end }}
{{- end }}
