#!/bin/sh
# Turns the machine into a Kubernetes node. It is a Go template, and runs once, as root, on the machine.
# The units and paths have the names that they have on kind, so that one suite drives both.
set -eu
payload={{.Payload}}
mkdir -p /etc/containerd /etc/cni/net.d /etc/kubernetes/manifests
ln -s $payload/bin/* /usr/local/bin/
{{- if .OCIRuntime}}
ln -s {{.OCIRuntime}} /usr/local/sbin/runc
{{- else}}
ln -s $payload/sbin/runc /usr/local/sbin/runc
{{- end}}
cat >/etc/kubernetes/kubelet.conf <<'END'
{{.Kubeconfig}}
END
echo 'runtime-endpoint: unix:///run/containerd/containerd.sock
timeout: 60' >/etc/crictl.yaml

cat >/etc/containerd/config.toml <<'END'
version = 2
[plugins."io.containerd.nri.v1.nri"]
  disable = false
  plugin_request_timeout = "30s"
  plugin_registration_timeout = "30s"
# containerd 2.4 otherwise polls every shim each second, which takes much of an emulated CPU.
[plugins."io.containerd.cri.v1.runtime"]
  stats_collect_period = "1h"
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "{{.SandboxImage}}"
  cni.bin_dir = "/usr/lib/cni"
  [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
    runtime_type = "io.containerd.runc.v2"
    options = { BinaryName = "/usr/local/sbin/runc", SystemdCgroup = {{not .Cgroupfs}} }
END

cat >/etc/cni/net.d/10-bridge.conflist <<'END'
{"cniVersion": "1.0.0", "name": "test", "plugins": [{"type": "bridge", "bridge": "cni0", "isGateway": true,
  "ipam": {"type": "host-local", "ranges": [[{"subnet": "203.0.113.0/24"}]], "routes": [{"dst": "0.0.0.0/0"}]}}]}
END

cat >/etc/kubernetes/kubelet.yaml <<'END'
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: {{if .Cgroupfs}}cgroupfs{{else}}systemd{{end}}
staticPodPath: /etc/kubernetes/manifests
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
failSwapOn: false
imageGCHighThresholdPercent: 100
{{if not .CondaKubernetes}}crashLoopBackOff: {maxContainerRestartPeriod: 30s}{{end}}
{{.Kubelet}}
END

cat >/etc/systemd/system/containerd.service <<'END'
[Service]
Type=notify
ExecStart=/usr/bin/env containerd
Delegate=yes
KillMode=process
TimeoutStartSec=300
END

cat >/etc/systemd/system/kubelet.service <<'END'
[Service]
ExecStart=/usr/local/bin/kubelet --config /etc/kubernetes/kubelet.yaml --kubeconfig /etc/kubernetes/kubelet.conf --node-ip {{.NodeIP}}
Restart=always
RestartSec=3
END

{{if .Swap -}}
fallocate --length 512M /swap && chmod 600 /swap && mkswap /swap && swapon /swap
{{end -}}

{{if .HugePages -}}
echo {{.HugePages}} >/proc/sys/vm/nr_hugepages
{{end -}}

# There is no kube-proxy, and these rules are all that in-cluster configuration needs of one.
iptables -t nat -A PREROUTING -d {{.ServiceIP}} -p tcp --dport 443 -j DNAT --to {{.APIAddress}}
iptables -t nat -A OUTPUT -d {{.ServiceIP}} -p tcp --dport 443 -j DNAT --to {{.APIAddress}}
iptables -t nat -A POSTROUTING -s 203.0.113.0/24 -o eth0 -j MASQUERADE

systemctl daemon-reload
systemctl start containerd
ctr -n k8s.io images import $payload/workload.tar
systemctl start kubelet
