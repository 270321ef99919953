{{- if and (include "actuary.enabled" .) .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "actuary.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: actuary
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: {{ .Values.metrics.port }}}]
      {{- with .Values.networkPolicy.metricsFrom }}
      from: {{ toJson . }}
      {{- end }}
  egress:
    {{- include "actuary.egress" . | nindent 4 }}
{{- end }}
