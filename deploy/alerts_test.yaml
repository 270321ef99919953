# `make test-alerts` runs these with promtool.
rule_files: [chart/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a critical finding pages, and one that lasts a single scrape does not
    interval: 1m
    input_series:
      - {series: 'actuary_findings{node="a", reason="KernelMismatch", severity="critical"}', values: 1x5}
      - {series: 'actuary_findings{node="b", reason="KernelMismatch", severity="critical"}', values: _ _ 1 stale}
    alert_rule_test:
      - alertname: ActuaryCriticalDrift
        eval_time: 3m
        exp_alerts:
          - exp_labels: {node: a, reason: KernelMismatch, severity: critical}
            exp_annotations:
              summary: "KernelMismatch on a: a workload has a lower limit than it was promised"
              description: "Run `kubectl actuary verify --node a` for the cause and the next step."
  - name: warnings do not page, and a deferred resize or rounding raises nothing
    interval: 1m
    input_series:
      - {series: 'actuary_findings{node="a", reason="Orphan", severity="warning"}', values: 1x30}
      - {series: 'actuary_findings{node="a", reason="ResizeDeferred", severity="warning"}', values: 1x30}
      - {series: 'actuary_findings{node="a", reason="RuntimeMismatch", severity="info"}', values: 1x30}
      - {series: 'actuary_findings{node="a", reason="Rounded", severity="info"}', values: 9x30}
      - {series: 'actuary_resize_age_seconds{node="a", reason="ResizeDeferred"}', values: 0+60x30}
      - {series: 'actuary_resize_age_seconds{node="b", reason="ResizeFailed"}', values: 0+60x30}
    alert_rule_test:
      - {alertname: ActuaryCriticalDrift, eval_time: 20m}
      - {alertname: ActuaryDrift, eval_time: 14m}
      - {alertname: ActuaryResizeStuck, eval_time: 10m}
      - alertname: ActuaryDrift
        eval_time: 20m
        exp_alerts:
          - exp_labels: {node: a, reason: Orphan, severity: warning}
            exp_annotations:
              summary: "Orphan on a: the kernel and Kubernetes disagree"
              description: "Run `kubectl actuary verify --node a` for the cause and the next step."
      - alertname: ActuaryResizeStuck
        eval_time: 20m
        exp_alerts:
          - exp_labels: {node: b, reason: ResizeFailed, severity: warning}
            exp_annotations:
              summary: ResizeFailed on b for over 10 minutes
              description: "Run `kubectl actuary verify --node b` for the cause and the next step."
  - name: one bad rollout is one alert, and a node keeps its own for what names no pod
    interval: 1m
    input_series:
      - {series: 'actuary_findings{node="a", reason="KernelMismatch", severity="critical"}', values: 2x30}
      - {series: 'actuary_findings{node="b", reason="KernelMismatch", severity="critical"}', values: 1x30}
      - {series: 'actuary_findings{node="b", reason="NodeCgroupMismatch", severity="critical"}', values: 1x30}
      - {series: 'actuary_pod_findings{node="a", namespace="shop", workload="web", workload_type="deployment", pod="web-0", reason="KernelMismatch", severity="critical"}', values: 2x30}
      - {series: 'actuary_pod_findings{node="b", namespace="shop", workload="web", workload_type="deployment", pod="web-1", reason="KernelMismatch", severity="critical"}', values: 1x30}
      - {series: 'actuary_findings{node="a", reason="Orphan", severity="warning"}', values: 1x30}
      - {series: 'actuary_findings{node="a", reason="OutsidePodCgroup", severity="warning"}', values: 1x30}
      - {series: 'actuary_pod_findings{node="a", namespace="shop", workload="web", workload_type="deployment", pod="web-0", reason="OutsidePodCgroup", severity="warning"}', values: 1x30}
      - {series: 'actuary_resize_age_seconds{node="a", reason="ResizeFailed"}', values: 0+60x30}
      - {series: 'actuary_resize_age_seconds{node="b", reason="ResizeFailed"}', values: 0+60x30}
      - {series: 'actuary_pod_resize_age_seconds{node="a", namespace="shop", workload="web", workload_type="deployment", pod="web-2", reason="ResizeFailed"}', values: 0+60x30}
      - {series: 'actuary_pod_findings{node="a", namespace="shop", workload="web", workload_type="deployment", pod="web-2", reason="ResizeFailed", severity="warning"}', values: 1x30}
      - {series: 'actuary_pod_resize_age_seconds{node="b", namespace="shop", workload="web", workload_type="deployment", pod="web-3", reason="ResizeFailed"}', values: 0+60x30}
    alert_rule_test:
      - alertname: ActuaryCriticalDrift
        eval_time: 3m
        exp_alerts:
          - exp_labels: {namespace: shop, workload: web, workload_type: deployment, reason: KernelMismatch, severity: critical}
            exp_annotations:
              summary: "KernelMismatch in shop/web: a workload has a lower limit than it was promised"
              description: "Run `kubectl actuary explain web-0 -n shop` for the cause and the next step."
          - exp_labels: {node: b, reason: NodeCgroupMismatch, severity: critical}
            exp_annotations:
              summary: "NodeCgroupMismatch on b: a workload has a lower limit than it was promised"
              description: "Run `kubectl actuary verify --node b` for the cause and the next step."
      - alertname: ActuaryDrift
        eval_time: 20m
        exp_alerts:
          - exp_labels: {namespace: shop, workload: web, workload_type: deployment, reason: OutsidePodCgroup, severity: warning}
            exp_annotations:
              summary: "OutsidePodCgroup in shop/web: the kernel and Kubernetes disagree"
              description: "Run `kubectl actuary explain web-0 -n shop` for the cause and the next step."
          - exp_labels: {node: a, reason: Orphan, severity: warning}
            exp_annotations:
              summary: "Orphan on a: the kernel and Kubernetes disagree"
              description: "Run `kubectl actuary verify --node a` for the cause and the next step."
      - alertname: ActuaryResizeStuck
        eval_time: 20m
        exp_alerts:
          - exp_labels: {namespace: shop, workload: web, workload_type: deployment, reason: ResizeFailed, severity: warning}
            exp_annotations:
              summary: ResizeFailed in shop/web for over 10 minutes
              description: "Run `kubectl actuary explain web-2 -n shop` for the cause and the next step."
  - name: the command names a pod, whatever its owner is and is called
    interval: 1m
    input_series:
      - {series: 'actuary_pod_findings{node="a", namespace="shop", workload="web\"; echo x #", workload_type="rollout", pod="web-0", reason="KernelMismatch", severity="critical"}', values: 1x5}
    alert_rule_test:
      - alertname: ActuaryCriticalDrift
        eval_time: 3m
        exp_alerts:
          - exp_labels: {namespace: shop, workload: 'web"; echo x #', workload_type: rollout, reason: KernelMismatch, severity: critical}
            exp_annotations:
              summary: 'KernelMismatch in shop/web"; echo x #: a workload has a lower limit than it was promised'
              description: "Run `kubectl actuary explain web-0 -n shop` for the cause and the next step."
  - name: low coverage, but not on a node that is empty or blind
    interval: 1m
    input_series:
      - {series: 'actuary_running_containers{node="low"}', values: 10x40}
      - {series: 'actuary_checked_containers{node="low"}', values: 5x40}
      - {series: 'actuary_state{node="low", state="Unknown"}', values: 0x40}
      - {series: 'actuary_running_containers{node="well"}', values: 10x40}
      - {series: 'actuary_checked_containers{node="well"}', values: 9x40}
      - {series: 'actuary_running_containers{node="empty"}', values: 0x40}
      - {series: 'actuary_checked_containers{node="empty"}', values: 0x40}
      - {series: 'actuary_running_containers{node="blind"}', values: 10x40}
      - {series: 'actuary_checked_containers{node="blind"}', values: 0x40}
      - {series: 'actuary_state{node="blind", state="Unknown"}', values: 1x40}
    alert_rule_test:
      - {alertname: ActuaryLowCoverage, eval_time: 29m}
      - alertname: ActuaryLowCoverage
        eval_time: 31m
        exp_alerts:
          - exp_labels: {node: low, severity: warning}
            exp_annotations: {summary: The agent on low checks only 50% of the running containers}
  - name: pod conditions that cannot be written
    interval: 1m
    input_series:
      - {series: 'up{job="actuary", node="refused"}', values: 1x30}
      - {series: 'actuary_api_writes_total{node="refused", resource="pods/status", result="error"}', values: 0+1x30}
      - {series: 'actuary_pending_pod_conditions{node="refused"}', values: 1x30}
      - {series: 'actuary_api_writes_total{node="pod-gone", resource="pods/status", result="error"}', values: 0+1x30}
      - {series: 'actuary_pending_pod_conditions{node="pod-gone"}', values: 0x30}
    alert_rule_test:
      - alertname: ActuarySilent
        eval_time: 20m
        exp_alerts:
          - exp_labels: {node: refused, severity: warning}
            exp_annotations: {summary: "The agent on refused does not answer, or cannot publish"}
  - name: blind agents
    interval: 1m
    input_series:
      - {series: 'actuary_state{node="v1", state="Unknown"}', values: 1x30}
      - {series: 'actuary_state{node="well", state="Unknown"}', values: 0x30}
      - {series: 'actuary_source_last_success_timestamp_seconds{node="well", source="runtime"}', values: 0+60x30}
      - {series: 'actuary_source_last_success_timestamp_seconds{node="stalled", source="runtime"}', values: 0x30}
    alert_rule_test:
      - alertname: ActuaryBlind
        eval_time: 20m
        exp_alerts:
          - exp_labels: {node: v1, severity: warning}
            exp_annotations: {summary: The agent on v1 cannot read all of its node}
          - exp_labels: {node: stalled, severity: warning}
            exp_annotations: {summary: The agent on stalled cannot read all of its node}
  - name: silent agents
    interval: 1m
    input_series:
      - {series: 'up{job="actuary", node="down"}', values: 0x30}
      - {series: 'up{job="actuary", node="refused"}', values: 1x30}
      - {series: 'actuary_api_writes_total{node="refused", resource="nodes", result="error"}', values: 0+1x30}
      - {series: 'actuary_api_writes_total{node="refused", resource="nodes", result="success"}', values: 5x30}
      - {series: 'actuary_api_writes_total{node="flaky", resource="nodes", result="error"}', values: 0+1x30}
      - {series: 'actuary_api_writes_total{node="flaky", resource="nodes", result="success"}', values: 0+1x30}
    alert_rule_test:
      - alertname: ActuarySilent
        eval_time: 20m
        exp_alerts:
          - exp_labels: {node: down, severity: warning}
            exp_annotations: {summary: "The agent on down does not answer, or cannot publish"}
          - exp_labels: {node: refused, severity: warning}
            exp_annotations: {summary: "The agent on refused does not answer, or cannot publish"}
  - name: no agent at all
    interval: 1m
    input_series: []
    alert_rule_test:
      - alertname: ActuarySilent
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: actuary, severity: warning}
            exp_annotations: {summary: "The agent on every node does not answer, or cannot publish"}
  - name: a long hold, but not in a dry run
    interval: 1m
    input_series:
      - {series: 'actuary_hold_start_timestamp_seconds{node="a", reason="Shrunk", dry_run="false"}', values: 0x400}
      - {series: 'actuary_hold_start_timestamp_seconds{node="b", reason="Shrunk", dry_run="true"}', values: 0x400}
    alert_rule_test:
      - {alertname: ActuaryLongHold, eval_time: 6h}
      - alertname: ActuaryLongHold
        eval_time: 6h1m
        exp_alerts:
          - exp_labels: {node: a, reason: Shrunk, severity: info}
            exp_annotations: {summary: a has been held against autoscalers for over 6 hours (Shrunk)}
  - name: a watchdog that renews, then stops, and then is gone
    interval: 1m
    input_series:
      - {series: 'actuary_watchdog_status_valid_until_timestamp_seconds{pod="a"}', values: 300+60x10 900x19 stale}
    alert_rule_test:
      - {alertname: ActuaryWatchdogDown, eval_time: 14m}
      - alertname: ActuaryWatchdogDown
        eval_time: 21m
        exp_alerts: &watchdog_down
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "The watchdog does not renew its status, so `kubectl actuary wait` fails for every pod"
              description: Run `kubectl actuary health` for the cause.
      - {alertname: ActuaryWatchdogDown, eval_time: 50m, exp_alerts: *watchdog_down}
