{{/* The two containers that do what needs root, so that the agent does not. Neither has a token or a port. */}}

{{/* The directories in which cri-reader looks for the runtime's socket, as a JSON list. */}}
{{- define "actuary.socketDirs" -}}
{{- $dirs := ternary .Values.cri.directories (list (dir .Values.cri.socket)) (empty .Values.cri.socket) }}
{{- ternary $dirs list .Values.cri.enabled | toJson }}
{{- end }}

{{/* The user and the group of the agent. It is not 65534, which daemons on the node may have too. */}}
{{- define "actuary.agentID" -}}65532{{- end }}

{{/* The part of the securityContext that lets a container use what it mounts from the node. */}}
{{- define "actuary.nodeAccess" -}}
{{- if and .Values.seLinuxOptions (not (include "actuary.onOpenShift" .)) }}
seLinuxOptions: {{ toJson .Values.seLinuxOptions }}
{{- end }}
{{- with .Values.appArmorProfile }}
appArmorProfile: {{ toJson . }}
{{- end }}
{{- end }}

{{- define "actuary.helperContainer" -}}
{{ include "actuary.image" . }}
command: [/usr/local/bin/actuary-agent]
resources: {{ toJson .Values.helperResources }}
securityContext:
  {{- include "actuary.confinement" . | nindent 2 }}
  # The socket and the state directory belong to root. With no capabilities, this is only their owner.
  runAsUser: 0
  runAsGroup: {{ include "actuary.agentID" . }}
  {{- with include "actuary.nodeAccess" . | trim }}
  {{- nindent 2 . }}
  {{- end }}
{{- end }}

{{- define "actuary.shareStateContainer" -}}
- name: share-state
  {{- include "actuary.helperContainer" . | nindent 2 }}
  args: [share-state, /var/lib/actuary]
  volumeMounts:
    - {name: state, mountPath: /var/lib/actuary}
{{- end }}

{{- define "actuary.readerContainer" -}}
- name: cri-reader
  {{- include "actuary.helperContainer" . | nindent 2 }}
  args:
    - cri-reader
    {{- with .Values.cri.socket }}
    - {{ print "--cri-socket=/host" . | quote }}
    {{- end }}
    {{- if .Values.reassert }}
    - --reassert
    {{- end }}
  env:
    - {name: POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
    - {name: GOMAXPROCS, value: "1"}
    - {name: GOGC, value: "25"}
  volumeMounts:
    - {name: reader, mountPath: /run/actuary}
    {{- range $i, $dir := include "actuary.socketDirs" . | fromJsonArray }}
    - {name: cri-{{ $i }}, mountPath: {{ print "/host" $dir | quote }}, readOnly: true}
    {{- end }}
{{- end }}
