# The chart's values.yaml at the last release, without its comments.
image:
  repository: actuary
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []
interval: 10s
resync: 5m
watchCgroups: true
publish: true
events: true
admissionPolicy:
  enabled: true
cri:
  enabled: true
  socket: ""
  directories: [/run/containerd, /run/crio, /run/k3s/containerd]
stateDir: /var/lib/actuary
hold:
  against: []
  selector: ""
  cpu: 500m
  memory: 512Mi
  max: 24h
  lease: 10m
reassert: false
dryRun: false
knownWriters: []
metrics:
  port: 9464
  tokenSecret: ""
podMonitor:
  enabled: false
  interval: 60s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
  docsURL: docs
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}
prune:
  enabled: true
  tolerations:
    - {key: CriticalAddonsOnly, operator: Exists}
    - {key: node-role.kubernetes.io/control-plane, operator: Exists}
resources:
  requests: {cpu: 10m, memory: 48Mi}
  limits: {memory: 128Mi}
priorityClassName: system-node-critical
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
