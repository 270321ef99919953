{{- if and (include "actuary.enabled" .) (include "actuary.needsQuota" .) }}
apiVersion: v1
kind: ResourceQuota
metadata:
  {{- include "actuary.metadata" . | nindent 2 }}
spec:
  {{- include "actuary.quotaSpec" . | nindent 2 }}
{{- end }}
