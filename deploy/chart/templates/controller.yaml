{{- if and (include "actuary.enabled" .) .Values.controller.enabled }}
{{- $controller := .Values.controller }}
{{- $name := print (include "actuary.fullname" .) "-controller" }}
{{- if not .Values.publish }}
{{- fail "The controller reads what the agents publish: controller.enabled needs publish=true." }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "actuary.componentMetadata" (list . "controller") | nindent 2 }}
spec:
  replicas: {{ $controller.replicas }}
  selector:
    matchLabels:
      {{- include "actuary.componentSelector" "controller" | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "actuary.podLabels" (list . "controller") | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      terminationGracePeriodSeconds: 10
      {{- include "actuary.podSpec" . | nindent 6 }}
      {{- with $controller.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with $controller.tolerations }}
      tolerations: {{ toJson . }}
      {{- end }}
      containers:
        - name: controller
          {{- include "actuary.image" . | nindent 10 }}
          args:
            - controller
            - --listen=:{{ .Values.metrics.port }}
            - --release={{ $controller.release }}
            - --grant={{ $controller.grant }}
            - --max-grants={{ $controller.maxGrants }}
            - --utilization-threshold={{ $controller.utilizationThreshold }}
            {{- if $controller.askTemplates }}
            - --ask-templates
            {{- end }}
            {{- if $controller.reserve }}
            - {{ print "--placeholder-image=" (include "actuary.image" . | fromYaml).image | quote }}
            {{- range (include "actuary.podSpec" . | fromYaml).imagePullSecrets }}
            - {{ print "--placeholder-pull-secrets=" .name | quote }}
            {{- end }}
            {{- end }}
            {{- if include "actuary.controllerDryRun" . }}
            - --dry-run
            {{- end }}
            {{- range $controller.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: GOMAXPROCS, value: "2"}
          ports:
            - {name: metrics, containerPort: {{ .Values.metrics.port }}}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 60
            timeoutSeconds: 20
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 10
          resources:
            {{- toYaml $controller.resources | nindent 12 }}
          securityContext:
            {{- include "actuary.nonRoot" . | nindent 12 }}
{{- include "actuary.podMonitorOf" (list . "controller") }}
{{- end }}

{{/* Not empty if the controller only announces what it would do. */}}
{{- define "actuary.controllerDryRun" -}}
{{- if or .Values.dryRun .Values.controller.dryRun }}true{{ end }}
{{- end }}

{{/* Not empty if the controller makes placeholders. */}}
{{- define "actuary.makesPlaceholders" -}}
{{- if and .Values.controller.reserve (not (include "actuary.controllerDryRun" .)) }}true{{ end }}
{{- end }}
