{{- if and (include "actuary.enabled" .) (include "actuary.hasWatchdog" .) }}
{{- $name := print (include "actuary.fullname" .) "-watchdog" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "actuary.componentMetadata" (list . "watchdog") | nindent 2 }}
spec:
  replicas: 1
  selector:
    matchLabels:
      {{- include "actuary.componentSelector" "watchdog" | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "actuary.podLabels" (list . "watchdog") | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      terminationGracePeriodSeconds: 10
      {{- /* What keeps the agents from running must not stop the watchdog too. */}}
      {{- omit (include "actuary.podSpec" . | fromYaml) "nodeSelector" "affinity" | toYaml | nindent 6 }}
      nodeSelector: {{ toJson .Values.watchdog.nodeSelector }}
      tolerations: {{ toJson .Values.watchdog.tolerations }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      containers:
        - name: watchdog
          {{- include "actuary.image" . | nindent 10 }}
          args:
            - watchdog
            - --listen=:{{ .Values.metrics.port }}
            - --hold-lease={{ .Values.hold.lease }}
            - --conditions={{ .Values.admissionPolicy.enabled }}
            - --holds={{ not (empty (include "actuary.watchdogEndsHolds" .)) }}
            - --pod-conditions={{ include "actuary.podConditions" . | default "off" }}
            {{- range .Values.watchdog.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: GOMAXPROCS, value: "1"}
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
            {{- toYaml .Values.watchdog.resources | nindent 12 }}
          securityContext:
            {{- include "actuary.nonRoot" . | nindent 12 }}
{{- include "actuary.podMonitorOf" (list . "watchdog") }}
{{- end }}

{{/* Not empty if there is a watchdog. Agents that publish nothing leave nothing to take back. */}}
{{- define "actuary.hasWatchdog" -}}
{{- if and .Values.watchdog.enabled .Values.publish }}true{{ end }}
{{- end }}

{{/* Not empty if the watchdog may patch Nodes. With no policy to confine that, it may only if there are holds to end. */}}
{{- define "actuary.watchdogEndsHolds" -}}
{{- if or .Values.admissionPolicy.enabled (include "actuary.holdsNode" .) }}true{{ end }}
{{- end }}
