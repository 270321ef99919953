{{- if include "actuary.enabled" . }}
{{- if and .Values.hold.against (not .Values.publish) (not .Values.dryRun) }}
{{- fail "A hold is a write to the API: hold.against needs publish=true, or dryRun=true." }}
{{- end }}
{{- if and .Values.reassert (not .Values.cri.enabled) }}
{{- fail "reassert works through the runtime: it needs cri.enabled=true." }}
{{- end }}
{{- if regexMatch "(^| )--pod-conditions" (join " " .Values.extraArgs) }}
{{- fail "Set podConditions in place of --pod-conditions in extraArgs, so that the watchdog knows of it too." }}
{{- end }}
{{- $socketDirs := include "actuary.socketDirs" . | fromJsonArray }}
{{- with .Values.knownWriters }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "actuary.metadata" $ | nindent 2 }}
data:
  known-writers.yaml: {{ toJson . | quote }}
---
{{- end }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "actuary.metadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "actuary.selector" . | nindent 6 }}
  updateStrategy:
    {{- if .Values.updateStrategy }}
    {{- toYaml .Values.updateStrategy | nindent 4 }}
    {{- else if .Values.hold.against }}
    type: RollingUpdate
    # The old pod stays until the new one is Ready, which it is only once it holds.
    rollingUpdate: {maxSurge: 10%, maxUnavailable: 0}
    {{- else }}
    type: RollingUpdate
    rollingUpdate: {maxSurge: 0, maxUnavailable: 10%}
    {{- end }}
  template:
    metadata:
      labels:
        {{- include "actuary.podLabels" (list . "agent") | nindent 8 }}
      annotations:
        kubectl.kubernetes.io/default-container: agent
        # The agent and the watchdog both read this.
        actuary/pod-conditions: {{ include "actuary.podConditions" . | default "off" | quote }}
        {{- with .Values.knownWriters }}
        actuary/known-writers: {{ toJson . | sha256sum | quote }}
        {{- end }}
        {{- if include "actuary.onOpenShift" . }}
        openshift.io/required-scc: {{ include "actuary.fullname" . | quote }}
        {{- end }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ include "actuary.fullname" . | quote }}
      # Only the agent's container gets the token.
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 10
      {{- if .Values.nameWriters }}
      hostPID: true
      {{- end }}
      {{- include "actuary.podSpec" . | nindent 6 }}
      {{- range $field := list "priorityClassName" "tolerations" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- if .Values.stateDir }}
      initContainers:
        {{- include "actuary.shareStateContainer" . | nindent 8 }}
      {{- end }}
      containers:
        - name: agent
          {{- include "actuary.image" . | nindent 10 }}
          command: [/usr/local/bin/actuary-agent]
          args:
            - --interval={{ .Values.interval }}
            - --resync={{ .Values.resync }}
            - --watch-cgroups={{ .Values.watchCgroups }}
            - --publish={{ .Values.publish }}
            - --events={{ .Values.events }}
            - --pod-conditions=$(POD_CONDITIONS)
            {{- if include "actuary.hasWatchdog" . }}
            - --watchdog
            {{- end }}
            - --listen=:{{ .Values.metrics.port }}
            - --diagnose=127.0.0.1:19464
            - --metrics-token-file=/etc/actuary-metrics/token
            {{- if .Values.metrics.containers }}
            - --container-metrics
            {{- end }}
            {{- with .Values.hold }}
            {{- if .against }}
            - --hold={{ join "," .against }}
            - {{ printf "--hold-selector=%s" .selector | quote }}
            - --hold-cpu={{ .cpu }}
            - --hold-memory={{ .memory }}
            - --hold-max={{ .max }}
            - --hold-lease={{ .lease }}
            {{- end }}
            {{- end }}
            {{- if .Values.nameWriters }}
            - --name-writers
            {{- end }}
            {{- if .Values.reassert }}
            - --reassert
            {{- end }}
            {{- if .Values.dryRun }}
            - --dry-run
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          # What is set here also reaches `kubectl exec ... actuary verify`.
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: POD_CONDITIONS, valueFrom: {fieldRef: {fieldPath: "metadata.annotations['actuary/pod-conditions']"}}}
            # Go would otherwise size its caches and threads by the node's CPUs. A second thread only spins, for a fifth more CPU.
            - {name: GOMAXPROCS, value: "1"}
            # The agent keeps to three quarters of it.
            - {name: ACTUARY_MEMORY_LIMIT, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: "1"}}}
            {{- if .Values.cri.enabled }}
            - {name: ACTUARY_CRI_SOCKET, value: /run/actuary/cri-reader.sock}
            {{- else }}
            - {name: ACTUARY_NO_CRI, value: "true"}
            {{- end }}
            {{- if include "actuary.confinesReads" . }}
            - {name: ACTUARY_CONFINE_READS, value: "true"}
            {{- end }}
            {{- if .Values.stateDir }}
            - {name: ACTUARY_STATE_DIR, value: /var/lib/actuary}
            {{- end }}
            {{- if .Values.knownWriters }}
            - {name: ACTUARY_KNOWN_WRITERS, value: /etc/actuary/known-writers.yaml}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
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
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- if .Values.nameWriters }}
            {{- $confinement := include "actuary.confinement" . | fromYaml }}
            {{- $_ := set $confinement.capabilities "add" (list "SYS_ADMIN") }}
            {{- toYaml $confinement | nindent 12 }}
            # Only user 0 keeps an added capability.
            runAsUser: 0
            runAsGroup: {{ include "actuary.agentID" . }}
            {{- else if include "actuary.needsRoot" . }}
            {{- include "actuary.confinement" . | nindent 12 }}
            runAsNonRoot: true
            runAsUser: {{ include "actuary.agentID" . }}
            runAsGroup: {{ include "actuary.agentID" . }}
            {{- else }}
            {{- include "actuary.nonRoot" . | nindent 12 }}
            {{- end }}
            {{- with include "actuary.nodeAccess" . | trim }}
            {{- nindent 12 . }}
            {{- end }}
          volumeMounts:
            - {name: token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
            - {name: cgroup, mountPath: /host/sys/fs/cgroup, readOnly: true}
            - {name: metrics-token, mountPath: /etc/actuary-metrics, readOnly: true}
            {{- if .Values.cri.enabled }}
            - {name: reader, mountPath: /run/actuary, readOnly: true}
            {{- end }}
            {{- if .Values.stateDir }}
            - {name: state, mountPath: /var/lib/actuary}
            {{- end }}
            {{- if .Values.knownWriters }}
            - {name: config, mountPath: /etc/actuary, readOnly: true}
            {{- end }}
        {{- if .Values.cri.enabled }}
        {{- include "actuary.readerContainer" . | nindent 8 }}
        {{- end }}
      volumes:
        - name: token
          projected:
            sources:
              - serviceAccountToken: {path: token}
              - configMap: {name: kube-root-ca.crt, items: [{key: ca.crt, path: ca.crt}]}
              - downwardAPI: {items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]}
        - {name: cgroup, hostPath: {path: /sys/fs/cgroup, type: Directory}}
        {{- if or .Values.podMonitor.enabled .Values.metrics.tokenSecret .Values.metrics.token }}
        - {name: metrics-token, secret: {secretName: {{ include "actuary.tokenSecret" . | quote }}}}
        {{- else }}
        - {name: metrics-token, emptyDir: {}}
        {{- end }}
        {{- if .Values.cri.enabled }}
        - {name: reader, emptyDir: {}}
        # Directories, because a mounted socket goes stale when the runtime restarts.
        {{- end }}
        {{- range $i, $dir := $socketDirs }}
        - {name: cri-{{ $i }}, hostPath: {path: {{ quote $dir }}, type: DirectoryOrCreate}}
        {{- end }}
        {{- with .Values.stateDir }}
        - {name: state, hostPath: {path: {{ quote . }}, type: DirectoryOrCreate}}
        {{- end }}
        {{- if .Values.knownWriters }}
        - {name: config, configMap: {name: {{ include "actuary.fullname" . | quote }}}}
        {{- end }}
{{- end }}
