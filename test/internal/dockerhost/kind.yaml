# kind inside the emulated machine: nothing that needs a registry, and time for one slow CPU.
apiVersion: kind.x-k8s.io/v1alpha4
kind: Cluster
networking:
  apiServerAddress: 192.0.2.2
  apiServerPort: 6443
  serviceSubnet: 198.51.100.0/24
  podSubnet: 203.0.113.0/24
  disableDefaultCNI: true
  kubeProxyMode: none
nodes:
  - role: control-plane
    image: actuary.test/node:1
    extraMounts:
      - {hostPath: /opt/payload, containerPath: /opt/payload, readOnly: true}
kubeadmConfigPatches:
  - |
    kind: ClusterConfiguration
    encryptionAlgorithm: ECDSA-P256
    etcd:
      local:
        extraArgs:
          - {name: unsafe-no-fsync, value: "true"}
    apiServer:
      extraArgs:
        - {name: disable-admission-plugins, value: MutatingAdmissionPolicy}
        - {name: enable-priority-and-fairness, value: "false"}
    controllerManager:
      extraArgs:
        - {name: leader-elect, value: "false"}
        - name: controllers
          value: csrapproving,csrsigning,daemonset,job,garbagecollector,namespace,nodelifecycle,resourcequota,root-ca-cert-publisher,serviceaccount
        - {name: node-monitor-grace-period, value: 10m}
    scheduler:
      extraArgs:
        - {name: leader-elect, value: "false"}
  - |
    kind: InitConfiguration
    patches: {directory: /kind/patches}
    skipPhases: [preflight, addon/kube-proxy, addon/coredns]
    timeouts: {controlPlaneComponentHealthCheck: 15m, kubeletHealthCheck: 15m, kubernetesAPICall: 15m}
  - |
    kind: KubeletConfiguration
    crashLoopBackOff: {maxContainerRestartPeriod: 10s}
