package credentials

import (
	"path/filepath"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

func TestKubeletsKubeconfigIsFound(t *testing.T) {
	for distribution, path := range map[string]string{
		"kubeadm":  "etc/kubernetes/kubelet.conf",
		"EKS":      "var/lib/kubelet/kubeconfig",
		"k3s":      "var/lib/rancher/k3s/agent/kubelet.kubeconfig",
		"RKE2":     "var/lib/rancher/rke2/agent/kubelet.kubeconfig",
		"k0s":      "var/lib/k0s/kubelet.conf",
		"microk8s": "var/snap/microk8s/current/credentials/kubelet.config",
	} {
		t.Run(distribution, func(t *testing.T) {
			const server = "https://127.0.0.1:1"
			hostRoot := t.TempDir()
			kubeconfig := clientcmdapi.Config{
				Clusters:       map[string]*clientcmdapi.Cluster{"local": {Server: server}},
				Contexts:       map[string]*clientcmdapi.Context{"kubelet": {Cluster: "local"}},
				CurrentContext: "kubelet",
			}
			if err := clientcmd.WriteToFile(kubeconfig, filepath.Join(hostRoot, path)); err != nil {
				t.Fatal(err)
			}
			config, err := Kubelets(hostRoot)
			if err != nil {
				t.Fatal(err)
			}
			if config.Host != server {
				t.Errorf("the server is %q, want %q", config.Host, server)
			}
		})
	}
}
