# Prometheus rules. They expect the job "actuary" and a label "node", as the chart's PodMonitor gives.
groups:
  - name: actuary
    rules:
      - alert: ActuaryCriticalDrift
        expr: sum by (node, reason) (actuary_findings{severity="critical"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.reason }} on {{ $labels.node }}: a workload has a lower limit than it was promised"
          runbook_url: docs/alerts.md#actuarycriticaldrift
      - alert: ActuaryDrift
        expr: sum by (node, reason) (actuary_findings{severity="warning", reason=~".*Mismatch|Orphan|Lingering"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.reason }} on {{ $labels.node }}: the kernel and Kubernetes disagree"
          runbook_url: docs/alerts.md#actuarydrift
      - alert: ActuaryResizeStuck
        expr: max by (node, reason) (actuary_resize_age_seconds{reason=~"ResizeStuck|ResizeFailed"}) > 600
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.reason }} on {{ $labels.node }} for over 10 minutes"
          runbook_url: docs/alerts.md#actuaryresizestuck
      - alert: ActuaryBlind
        expr: >-
          max by (node) (actuary_state{state="Unknown"}) == 1
          or max by (node) (time() - actuary_source_last_success_timestamp_seconds) > 300
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The agent on {{ $labels.node }} cannot read all of its node"
          runbook_url: docs/alerts.md#actuaryblind
      - alert: ActuarySilent
        expr: >-
          max by (node) (up{job="actuary"}) == 0
          or absent(up{job="actuary"})
          or sum by (node) (increase(actuary_api_writes_total{resource="nodes", result="error"}[10m])) > 0
          unless sum by (node) (increase(actuary_api_writes_total{resource="nodes", result="success"}[15m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The agent on {{ or $labels.node \"every node\" }} does not answer, or cannot publish"
          runbook_url: docs/alerts.md#actuarysilent
      - alert: ActuaryLongHold
        expr: max by (node, reason) (time() - actuary_hold_start_timestamp_seconds{dry_run="false"}) > 6 * 3600
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.node }} has been held against autoscalers for over 6 hours ({{ $labels.reason }})"
          runbook_url: docs/alerts.md#actuarylonghold
