{{- if and (include "actuary.enabled" .) .Values.resizeRole.enabled }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "actuary.fullname" . }}-resize
  labels:
    {{- $aggregation := dict "rbac.authorization.k8s.io/aggregate-to-edit" "true" "rbac.authorization.k8s.io/aggregate-to-admin" "true" }}
    {{- include "actuary.labelsWith" (list . $aggregation) | nindent 4 }}
rules:
  # kubectl patch needs get too.
  - {apiGroups: [""], resources: [pods/resize], verbs: [get, patch]}
{{- end }}
