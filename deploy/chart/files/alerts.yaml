# Prometheus rules. They expect the job "actuary" and a label "node", as the chart's PodMonitor gives.
#
# The first three alerts have two halves. Findings on pods are summed for each workload, so that one bad rollout is one
# alert that can be routed by namespace. Findings that no pod's series accounts for are summed for each node: those are
# the findings about the node itself, or all of them if the scraper has no token.
#
# The command in an alert names one of the workload's pods. The API server checks a pod's name, while its owner can have any
# name, and be of a kind that the command does not know.
groups:
  - name: actuary
    rules:
      - alert: ActuaryCriticalDrift
        expr: |-
          sum by (namespace, workload, workload_type, reason) (actuary_pod_findings{severity="critical"}) > 0
          or (
            sum by (node, reason) (actuary_findings{severity="critical"}) > 0
            unless sum by (node, reason) (actuary_findings{severity="critical"})
              == sum by (node, reason) (actuary_pod_findings{severity="critical"})
          )
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.reason }} {{ with $labels.node }}on {{ . }}{{ else }}in {{ $labels.namespace }}/{{ $labels.workload }}{{ end }}:
            a workload has a lower limit than it was promised
          description: &next_step >-
            {{ with $labels.node }}Run `kubectl actuary verify --node {{ . }}`{{ else -}}
            {{ $series := printf "actuary_pod_findings{namespace=%q, workload=%q, workload_type=%q, reason=%q}"
            $labels.namespace $labels.workload $labels.workload_type $labels.reason -}}
            Run `kubectl actuary {{ with query $series }}explain {{ sortByLabel "pod" . | first | label "pod" }}{{ else }}pods{{ end }}
            -n {{ $labels.namespace }}`{{ end }}
            for the cause and the next step.
      - alert: ActuaryDrift
        expr: |-
          sum by (namespace, workload, workload_type, reason) (actuary_pod_findings{severity="warning", reason!~"Resize.*|Unverifiable"}) > 0
          or (
            sum by (node, reason) (actuary_findings{severity="warning", reason!~"Resize.*|Unverifiable"}) > 0
            unless sum by (node, reason) (actuary_findings{severity="warning"})
              == sum by (node, reason) (actuary_pod_findings{severity="warning"})
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.reason }} {{ with $labels.node }}on {{ . }}{{ else }}in {{ $labels.namespace }}/{{ $labels.workload }}{{ end }}:
            the kernel and Kubernetes disagree
          description: *next_step
      - alert: ActuaryResizeStuck
        expr: |-
          max by (namespace, workload, workload_type, reason) (actuary_pod_resize_age_seconds{reason=~"ResizeStuck|ResizeFailed"}) > 600
          or (
            max by (node, reason) (actuary_resize_age_seconds{reason=~"ResizeStuck|ResizeFailed"}) > 600
            unless on (node, reason) actuary_pod_resize_age_seconds
          )
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.reason }} {{ with $labels.node }}on {{ . }}{{ else }}in {{ $labels.namespace }}/{{ $labels.workload }}{{ end }}
            for over 10 minutes
          description: *next_step
      - alert: ActuaryBlind
        expr: >-
          max by (node) (actuary_state{state="Unknown"}) == 1
          or max by (node) (time() - actuary_source_last_success_timestamp_seconds) > 300
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The agent on {{ $labels.node }} cannot read all of its node"
      # A node that is Unknown has ActuaryBlind already.
      - alert: ActuaryLowCoverage
        expr: >-
          max by (node) (actuary_checked_containers / actuary_running_containers) < 0.8
          unless on (node) actuary_state{state="Unknown"} == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The agent on {{ $labels.node }} checks only {{ $value | humanizePercentage }} of the running containers"
      - alert: ActuarySilent
        expr: >-
          max by (node) (up{job="actuary"}) == 0
          or absent(up{job="actuary"})
          or sum by (node) (increase(actuary_api_writes_total{resource="nodes", result="error"}[10m])) > 0
          unless sum by (node) (increase(actuary_api_writes_total{resource="nodes", result="success"}[15m])) > 0
          or sum by (node) (increase(actuary_api_writes_total{resource="pods/status", result="error"}[10m])) > 0
          and on (node) min_over_time(actuary_pending_pod_conditions[10m]) > 0
          unless sum by (node) (increase(actuary_api_writes_total{resource="pods/status", result="success"}[15m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The agent on {{ or $labels.node \"every node\" }} does not answer, or cannot publish"
      - alert: ActuaryLongHold
        expr: max by (node, reason) (time() - actuary_hold_start_timestamp_seconds{dry_run="false"}) > 6 * 3600
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.node }} has been held against autoscalers for over 6 hours ({{ $labels.reason }})"
  # The chart leaves this group out if there is no watchdog. It expects the job "actuary-watchdog".
  - name: actuary.watchdog
    rules:
      - alert: ActuaryWatchdogDown
        expr: absent(actuary_watchdog_status_valid_until_timestamp_seconds > time())
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The watchdog does not renew its status, so `kubectl actuary wait` fails for every pod"
          description: Run `kubectl actuary health` for the cause.
