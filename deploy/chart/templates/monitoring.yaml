{{- if .Values.podMonitor.enabled }}
{{- if not .Values.metrics.tokenSecret }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "actuary.tokenSecret" . }}
  namespace: {{ .Release.Namespace }}
data:
  token: {{ dig "data" "token" (randAlphaNum 32 | b64enc) (lookup "v1" "Secret" .Release.Namespace (include "actuary.tokenSecret" .)) }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "actuary.metadata" . | nindent 2 }}
    {{- with .Values.podMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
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
        credentials: {name: {{ include "actuary.tokenSecret" . }}, key: token}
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
  {{- include "actuary.metadata" . | nindent 2 }}
    {{- with .Values.prometheusRule.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  {{- .Files.Get "files/alerts.yaml" | replace "runbook_url: docs" (print "runbook_url: " .Values.prometheusRule.docsURL) | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: actuary-dashboard
  namespace: {{ .Release.Namespace }}
  labels: {{ toJson .Values.dashboard.labels }}
data:
  actuary.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
