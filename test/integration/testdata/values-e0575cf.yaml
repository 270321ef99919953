image:
  repository: actuary
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
# For example: [{name: registry-login}]
imagePullSecrets: []

# The longest time between two passes, and between two that check all pods.
interval: 10s
resync: 5m
# Off, the agent takes no inotify watches, and polls the cgroups in each interval.
watchCgroups: true
# With both off, the agent writes nothing to the API, and has no right to.
publish: true
events: true

admissionPolicy:
  # Confines the agent's writes to its own node and keys. It needs Kubernetes 1.30.
  enabled: true

cri:
  # Off, no socket is mounted, and the API is compared with the kernel only.
  enabled: true
  # The socket's path on the node. Set it if that is not in one of the directories below; its own is then mounted instead.
  socket: ""
  directories: [/run/containerd, /run/crio, /run/k3s/containerd]

# Where the node keeps pods' sizes at creation across restarts of the agent. With "" they are kept only in memory.
stateDir: /var/lib/actuary

hold:
  # karpenter, cluster-autoscaler, or both.
  against: []
  # A label selector for the pods that can cause a hold.
  selector: ""
  # Hold if the pods' replacements would ask for more than this much more.
  cpu: 500m
  memory: 512Mi
  max: 24h
  lease: 10m
# Have the runtime repair a settled KernelMismatch.
reassert: false
# Announce and count holds and repairs, but make none.
dryRun: false
# For example: [{name: koordinator, fields: [cpu.request, cpuset], namespaces: [batch], selector: tier=low}]
knownWriters: []

metrics:
  port: 9464
  # A Secret whose key `token` unlocks the series that name pods. With podMonitor it is made for you, unless you name one.
  tokenSecret: ""
podMonitor:
  enabled: false
  interval: 60s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
  # Where you serve the docs directory. Each alert links to its section of alerts.md there.
  docsURL: docs
dashboard:
  # A ConfigMap for Grafana's dashboard sidecar.
  enabled: false
  labels: {grafana_dashboard: "1"}

prune:
  # Remove the annotations and holds from all nodes after uninstalling.
  enabled: true
  # Add to these if all your nodes are tainted. Tolerating every taint could put the Job on a node that is down.
  tolerations:
    - {key: CriticalAddonsOnly, operator: Exists}
    - {key: node-role.kubernetes.io/control-plane, operator: Exists}

# docs/performance.md has the measurements. The limit leaves room for `actuary verify` to run in the same pod.
# There is no CPU limit: a throttled agent is late.
resources:
  requests: {cpu: 10m, memory: 48Mi}
  limits: {memory: 128Mi}
priorityClassName: system-node-critical
# Where SELinux is enforcing: {type: spc_t}
seLinuxOptions: {}
nodeSelector:
  kubernetes.io/os: linux
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions:
            - {key: eks.amazonaws.com/compute-type, operator: NotIn, values: [fargate]}
            - {key: type, operator: NotIn, values: [virtual-kubelet]}
tolerations:
  - operator: Exists
podAnnotations: {}
