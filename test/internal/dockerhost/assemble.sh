#!/usr/bin/env bash
# Makes node.tar, a kind node's file system, in the working directory. nodeimage.go sets the variables.
set -euo pipefail
cp --archive "$TREE" root
cp --recursive --no-preserve=mode "$KIND_FILES"/. root
cd root
chmod +x usr/local/bin/* kind/bin/*
for program in $PROGRAMS; do ln -s "$PAYLOAD/bin/$program" usr/local/bin/; done
ln -s "$PAYLOAD/bin/kubelet" usr/bin/
ln -s "$PAYLOAD/bin/runc" usr/local/sbin/
mkdir -p etc/kubernetes/manifests etc/cni/net.d kind/manifests kind/patches opt/cni
ln -s /usr/lib/cni opt/cni/bin

echo -n "$VERSION" >kind/version
echo '{"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "standard"}, "provisioner": "kubernetes.io/no-provisioner"}' \
	>kind/manifests/default-storage.yaml
echo '{"cniVersion": "1.0.0", "name": "test", "plugins": [{"type": "bridge", "bridge": "cni0", "isGateway": true,
	"ipam": {"type": "host-local", "ranges": [[{"subnet": "203.0.113.0/24"}]], "routes": [{"dst": "0.0.0.0/0"}]}}]}' >etc/cni/net.d/10-bridge.conflist
"$CTR" oci spec | chroot . jq 'del(.process.rlimits)' >etc/containerd/cri-base.json
sed -i "s|sandbox_image = .*|sandbox_image = \"$WORKLOAD\"|" etc/containerd/config.toml
# containerd 2.4 otherwise polls every shim each second, which takes much of an emulated CPU.
printf '[plugins."io.containerd.cri.v1.runtime"]\nstats_collect_period = "1h"\n' >>etc/containerd/config.toml
echo 'timeout: 60' >>etc/crictl.yaml

# kind gives systemd 30 seconds, so nothing starts that a node can do without, and nothing waits for containerd.
rm -rf etc/systemd/system/*.wants usr/lib/systemd/system/{multi-user,local-fs,basic,timers}.target.wants usr/lib/systemd/system-generators
find usr/lib/systemd/system/{sysinit,sockets}.target.wants -type l ! -name 'systemd-journald*' -delete
sed -i '/^Type=notify/d' etc/systemd/system/containerd.service
echo ReadKMsg=no >>etc/systemd/journald.conf
systemctl=(chroot . systemctl --root=/)
"${systemctl[@]}" enable kubelet containerd
"${systemctl[@]}" set-default multi-user.target

# The API server's clients starve it while it starts, until one of its hooks times out. They are paused meanwhile.
cat >kind/bin/make-way.sh <<'END'
#!/bin/sh
clients='kubelet|kubeadm|kube-scheduler|kube-controller'
ready() { [ "$(curl --silent --insecure --max-time 20 https://127.0.0.1:6443/readyz)" = ok ]; }
until ready; do
	until [ "$(pgrep --count --exact 'kube-apiserver|etcd')" = 2 ]; do sleep 3; done
	pkill -STOP --exact "$clients"
	while pgrep --exact kube-apiserver && ! ready; do sleep 10; done
	pkill -CONT --exact "$clients"
done
END
cat >etc/systemd/system/kubelet.service.d/20-emulated.conf <<END
[Service]
TimeoutStartSec=600
ExecStartPre=/kind/bin/prepare-once.sh
END
cat >kind/bin/prepare-once.sh <<END
#!/bin/sh -e
[ ! -e /run/prepared ] || exit 0
ctr -n k8s.io images import $PAYLOAD/workload.tar
# There is no kube-proxy, and this is all that in-cluster configuration needs of one.
for chain in PREROUTING OUTPUT; do iptables -t nat -A \$chain -d 198.51.100.1 -p tcp --dport 443 -j REDIRECT --to-ports 6443; done
systemd-run --unit make-way /kind/bin/make-way.sh
touch /run/prepared
END
chmod +x kind/bin/*

# The control plane's pods run the mounted programs, without probes, and leave most of the one CPU to the tests.
for pod in kube-apiserver:60m etcd:130m kube-controller-manager:10m kube-scheduler:10m; do
	cat >"kind/patches/${pod%:*}.yaml" <<END
spec:
  containers:
    - name: ${pod%:*}
      image: $WORKLOAD
      livenessProbe: null
      readinessProbe: null
      startupProbe: null
      resources: {requests: {cpu: ${pod#*:}}}
      volumeMounts: [{name: programs, mountPath: /usr/local/bin, readOnly: true}]
  volumes: [{name: programs, hostPath: {path: $PAYLOAD/bin}}]
END
done

tar --create --file ../node.tar .
cd ..
rm -rf root
