version: "2"
run:
  build-tags: [e2e]
  timeout: 20m
linters:
  default: standard
  enable:
    - bodyclose
    - containedctx
    - depguard
    - errorlint
    - funlen
    - gocognit
    - gocritic
    - misspell
    - nilerr
    - noctx
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usetesting
  settings:
    depguard:
      rules:
        # Other programs import the formats.
        formats:
          files: ["**/agent/actuals/*.go", "**/agent/report/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/kube-actuary/actuary/agent/actuals
          deny:
            - {pkg: github.com/kube-actuary/actuary, desc: the promised formats import nothing else of ours}
        # Each stage takes plain data from those before it: observe, verify, settle, diagnose, totals.
        arithmetic:
          files: ["**/agent/observation/**", "**/agent/kubelet/**", "**/agent/vpa/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/kube-actuary/actuary/agent/actuals
            - github.com/kube-actuary/actuary/agent/report
            - github.com/kube-actuary/actuary/agent/kubelet
            - github.com/kube-actuary/actuary/agent/vpa
            - github.com/kube-actuary/actuary/agent/observation
            - github.com/kube-actuary/actuary/cgroup$
            - github.com/kube-actuary/actuary/cri$
          deny:
            - {pkg: github.com/kube-actuary/actuary, desc: it would lead back against the flow}
            - {pkg: os, desc: this stage does no I/O}
            - {pkg: net, desc: this stage does no I/O}
            - {pkg: syscall, desc: this stage does no I/O}
            - {pkg: log, desc: this stage does no I/O}
            - {pkg: k8s.io/client-go, desc: this stage does no I/O}
            - {pkg: google.golang.org/grpc, desc: this stage does no I/O}
        # The judge also runs in the plugin.
        verify:
          files: ["**/agent/verify/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/kube-actuary/actuary/agent/actuals
            - github.com/kube-actuary/actuary/agent/report
            - github.com/kube-actuary/actuary/agent/kubelet
            - github.com/kube-actuary/actuary/agent/vpa
            - github.com/kube-actuary/actuary/agent/observation
            - github.com/kube-actuary/actuary/cgroup$
            - github.com/kube-actuary/actuary/cri$
          deny:
            - {pkg: github.com/kube-actuary/actuary, desc: it would lead back against the flow}
            - {pkg: os, desc: this stage does no I/O}
            - {pkg: net, desc: this stage does no I/O}
            - {pkg: syscall, desc: this stage does no I/O}
            - {pkg: log, desc: this stage does no I/O}
            - {pkg: k8s.io/client-go, desc: this stage does no I/O}
            - {pkg: google.golang.org/grpc, desc: this stage does no I/O}
        # These work on what was judged, or on what kubelet would do.
        after-verify:
          files: ["**/agent/diagnose/**", "**/agent/totals/**", "**/agent/plugin/predict/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/kube-actuary/actuary/agent/actuals
            - github.com/kube-actuary/actuary/agent/report
            - github.com/kube-actuary/actuary/agent/kubelet
            - github.com/kube-actuary/actuary/agent/vpa
            - github.com/kube-actuary/actuary/agent/observation
            - github.com/kube-actuary/actuary/cgroup$
            - github.com/kube-actuary/actuary/cri$
            - github.com/kube-actuary/actuary/agent/verify
          deny:
            - {pkg: github.com/kube-actuary/actuary, desc: it would lead back against the flow}
            - {pkg: os, desc: this stage does no I/O}
            - {pkg: net, desc: this stage does no I/O}
            - {pkg: syscall, desc: this stage does no I/O}
            - {pkg: log, desc: this stage does no I/O}
            - {pkg: k8s.io/client-go, desc: this stage does no I/O}
            - {pkg: google.golang.org/grpc, desc: this stage does no I/O}
        # The readers come first.
        readers:
          files: ["**/agent/observe/**", "**/agent/snapshot/**", "!$test"]
          deny:
            - {pkg: github.com/kube-actuary/actuary/agent/verify, desc: what reads does not judge}
            - {pkg: github.com/kube-actuary/actuary/agent/track, desc: what reads does not judge}
            - {pkg: github.com/kube-actuary/actuary/agent/diagnose, desc: what reads does not judge}
            - {pkg: github.com/kube-actuary/actuary/agent/totals, desc: what reads does not judge}
        # actuary-agent links neither.
        node-side:
          files: ["**/agent/**", "**/cgroup/**", "**/cri/**", "**/cmd/actuary-agent/**", "**/cmd/internal/daemon/**", "!**/agent/plugin/**", "!**/agent/clusterwide/**", "!$test"]
          deny:
            - {pkg: github.com/kube-actuary/actuary/agent/plugin, desc: the node's side does not know the plugin}
            - {pkg: github.com/kube-actuary/actuary/agent/clusterwide, desc: the node's side does not know the controller or the watchdog}
        no-commands:
          files: ["**/agent/**"]
          deny:
            - {pkg: github.com/kube-actuary/actuary/cmd, desc: cmd has only flags and rendering}
    funlen: {lines: 72, statements: 50}
    gocognit: {min-complexity: 25}
    nolintlint: {require-explanation: true, require-specific: true}
  exclusions:
    presets: [std-error-handling]
    rules:
      - {path: _test\.go, linters: [funlen]}
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
