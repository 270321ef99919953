# With false the chart makes nothing. A parent chart can also name it as the `condition` of its dependency.
enabled: true
# What a parent chart sets for all its subcharts.
global:
  # It takes the place of image.registry.
  imageRegistry: ""
  # They are added to imagePullSecrets. Each is a name, or {name: NAME}.
  imagePullSecrets: []

# Objects are named "actuary", or start with it. Either override changes that; the label app.kubernetes.io/name stays.
nameOverride: ""
fullnameOverride: ""
# The default is the namespace of the release.
namespaceOverride: ""
# Labels for every object and pod.
commonLabels: {}

image:
  # It is put before the repository, unless that names a registry itself.
  registry: ""
  repository: actuary
  # The default is the chart's appVersion. Quote a tag such as 1.10, which YAML would read as the number 1.1.
  tag: ""
  # For example sha256:0123...; the runtime then ignores the tag.
  digest: ""
  pullPolicy: IfNotPresent
# For example: [{name: registry-login}]
imagePullSecrets: []

# The longest time between two passes, and between two that check all pods.
interval: 10s
resync: 5m
# Off, the agent takes no inotify watches, and polls the cgroups in each interval.
watchCgroups: true
# Name the process that changes a cgroup. It gives the agent CAP_SYS_ADMIN and the node's PID namespace: see docs/security.md.
nameWriters: false
# With both off, the agent writes nothing to the API, and has no right to.
publish: true
events: true
# Which pods get the condition actuary/Enforced: "off", "all", or "resized" for those that were resized or have a fault.
# It is off without publish or without the admission policy, which confines the right to write a pod's status.
podConditions: resized

# Lets each agent read only its own node's pods. It is true, false, or auto to do so from Kubernetes 1.36 on.
# Set it to false if the API server has the gate ConstrainedImpersonation off, or refuses you the agent's ClusterRole.
confineReads: auto

admissionPolicy:
  # Confines the agent's writes to its own node and keys. It needs Kubernetes 1.30.
  enabled: true

cri:
  # Off, there is no cri-reader and no socket is mounted, and the API is compared with the kernel only.
  enabled: true
  # The socket's path on the node. Set it if that is not in one of the directories below; its own is then mounted instead.
  socket: ""
  directories: [/run/containerd, /run/crio, /run/k3s/containerd, /run/k0s]

# Where the node keeps pods' history and sizes at creation. With "" they are kept only in the agent's memory.
stateDir: /var/lib/actuary

hold:
  # karpenter, cluster-autoscaler, or both.
  against: []
  # A label selector for the pods that can cause a hold.
  selector: ""
  # Hold the node if its pods would need more than this much extra CPU, or extra memory, when re-created.
  cpu: 500m
  memory: 512Mi
  max: 24h
  # How long a hold outlasts its agent.
  lease: 10m
# Have the runtime repair each KernelMismatch that is reported.
reassert: false
# Make no holds or repairs, and only report them in logs, Events and metrics.
dryRun: false
# For example: [{name: koordinator, fields: [cpu.request, cpuset], namespaces: [batch], selector: tier=low}]
knownWriters: []

# One small Deployment, which says which nodes have a Ready agent, and takes back the True conditions and the holds of the
# others. Without it a dead agent's last word stands, so a user who may not read Nodes is never told OK.
watchdog:
  enabled: true
  # Who may read the ConfigMap kube-public/actuary-status. It has only hashes of the nodes' names.
  readers:
    - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
  # The limit is enough for 5,000 nodes.
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 128Mi}
  nodeSelector:
    kubernetes.io/os: linux
  # Add to these if all your nodes are tainted. The last two move it off a dead node before its ConfigMap expires.
  tolerations:
    - {key: CriticalAddonsOnly, operator: Exists}
    - {key: node-role.kubernetes.io/control-plane, operator: Exists}
    - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 10}
    - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 10}
  extraArgs: []

# One Deployment for the cluster, which acts on what the agents publish. docs/autoscalers.md describes it.
controller:
  enabled: false
  # One leads, and the others stand by.
  replicas: 1
  # Release a held node once its pods would fit on the others. An autoscaler has `grant` to remove it.
  release: true
  grant: 15m
  # How many nodes may be released at once, each on room of its own.
  maxGrants: 20
  # Set it to Cluster Autoscaler's --scale-down-utilization-threshold. A node at or above it gets no grant.
  utilizationThreshold: 0.5
  # Bind a placeholder pod to each node where the kernel holds more than the scheduler counts.
  reserve: true
  # Find the size of replacements by creating their templates in a server-side dry run.
  # It takes the right to create pods in every namespace, which the admission policy limits to dry runs.
  askTemplates: false
  # Announce and count, but make no change. The dryRun above also turns this on.
  dryRun: false
  # The limit is enough for 5,000 nodes and 150,000 pods.
  resources:
    requests: {cpu: 20m, memory: 64Mi}
    limits: {memory: 512Mi}
  priorityClassName: ""
  tolerations: []
  extraArgs: []

metrics:
  port: 9464
  # The series that name pods need a bearer token. Name a Secret that has it under the key `token`, or give the token itself.
  # With podMonitor and neither, `helm install` generates one. `helm template` cannot keep that the same, and asks for one.
  tokenSecret: ""
  token: ""
  # Exports the requests and limits that the kernel enforces on each container: four more series for each, which need the token.
  containers: false
podMonitor:
  enabled: false
  interval: 60s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
  # The URL at which you serve the docs directory. With one, each alert links to its section of reference.md there.
  docsURL: ""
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

diagnoseRole:
  # The Role actuary-diagnose, which is bound to nobody. It allows a port-forward to every pod of the namespace, so with auto
  # it is made only in a namespace named actuary or actuary-system that no parent chart shares. It can also be true or false.
  enabled: auto

resizeRole:
  # Adds the right to resize pods, which `kubectl actuary resize` and `reassert` need, to the built-in roles edit and admin.
  enabled: false

test:
  enabled: true
  # How long `helm test` waits for the agents and the watchdog. Keep it below Helm's --timeout, which is 5m. Its pod has prune.tolerations.
  wait: 2m

# docs/reference.md has the measurements.
# There is no CPU limit: a throttled agent is late. The pod uses about 1m, and asks for 30m with its helper so that its cgroup
# gets the weight 2. Below 29m it gets 1, as a BestEffort pod does, and is twice as slow on a node whose CPU is saturated.
resources:
  requests: {cpu: 25m, memory: 48Mi}
  limits: {memory: 128Mi}
# The same for cri-reader, and for the init container that opens stateDir to the agent.
helperResources:
  requests: {cpu: 5m, memory: 16Mi}
  limits: {memory: 96Mi}
priorityClassName: system-node-critical
resourceQuota:
  # GKE admits a system priority class only in a namespace that has a ResourceQuota for it. This one limits nothing.
  enabled: true
openshift:
  # Gives the agent a SecurityContextConstraints of its own. It is true, false, or auto to ask the cluster.
  enabled: auto
# Where SELinux is enforcing, set {type: spc_t}. On OpenShift that is the default.
seLinuxOptions: {}
# Where an AppArmor profile denies the socket, name another, or set {type: Unconfined}. It needs Kubernetes 1.30.
appArmorProfile: {}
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
podLabels: {}
# More flags and environment variables for the agent, such as [--flag=value] and [{name: NO_PROXY, value: "*"}].
extraArgs: []
extraEnv: []
# The default replaces 10% of the agents at a time. With a hold it starts each new agent before it stops the old one
# (maxSurge). Keep that in a strategy of your own, or a node is not held against Karpenter while its agent is replaced.
updateStrategy: {}

networkPolicy:
  # Lets in only scrapes of the metrics port, and lets out only what reaches the API server.
  enabled: false
  # Who may scrape, such as [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]. The default is anyone.
  metricsFrom: []
  # Egress rules. The default allows DNS, and the ports 443, 6443, 8443 and 16443 at any address.
  egress: []
