// Package credentials finds the way to the API server, from a laptop, a pod or a node.
package credentials

import (
	"errors"
	"fmt"
	"os"

	securejoin "github.com/cyphar/filepath-securejoin"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// ErrNone means that there is no way to an API server.
var ErrNone = errors.New("found no kubeconfig and no service account: pass --kubeconfig, or set KUBECONFIG")

// Own returns the credentials in a kubeconfig, or with none those that kubectl would use, or else the pod's service account.
func Own(kubeconfig, context string) (*rest.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = kubeconfig
	rules.MigrationRules = nil
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: context}).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, ErrNone
	}
	if err != nil {
		return nil, fmt.Errorf("kubeconfig: %w", err)
	}
	return config, nil
}

// kubeletKubeconfigs has where kubeadm and kind, the cloud providers, k3s, RKE2, k0s and microk8s keep kubelet's credentials.
func kubeletKubeconfigs() []string {
	return []string{
		"/etc/kubernetes/kubelet.conf",
		"/var/lib/kubelet/kubeconfig",
		"/var/lib/rancher/k3s/agent/kubelet.kubeconfig",
		"/var/lib/rancher/rke2/agent/kubelet.kubeconfig",
		"/var/lib/k0s/kubelet.conf",
		"/var/snap/microk8s/current/credentials/kubelet.config",
	}
}

// Kubelets returns kubelet's credentials, which may read this node and its pods, or ErrNone.
func Kubelets(hostRoot string) (*rest.Config, error) {
	for _, path := range kubeletKubeconfigs() {
		file, err := securejoin.SecureJoin(hostRoot, path)
		if _, missing := os.Stat(file); err != nil || missing != nil {
			continue
		}
		config, err := loadUnder(hostRoot, file)
		if errors.Is(err, os.ErrPermission) {
			return nil, fmt.Errorf("%w: run as root, or pass --kubeconfig", err)
		}
		if err != nil {
			return nil, fmt.Errorf("kubelet's kubeconfig %s: %w: pass another as --kubeconfig", file, err)
		}
		return config, nil
	}
	return nil, ErrNone
}

// loadUnder loads a kubeconfig whose paths, and the links that they lead through, are those of the host.
func loadUnder(hostRoot, file string) (*rest.Config, error) {
	config, err := clientcmd.LoadFromFile(file)
	if err != nil {
		return nil, err
	}
	for _, path := range clientcmd.GetConfigFileReferences(config) {
		if len(*path) > 0 && (*path)[0] == '/' {
			if *path, err = securejoin.SecureJoin(hostRoot, *path); err != nil {
				return nil, err
			}
		}
	}
	if err := clientcmd.ResolveLocalPaths(config); err != nil {
		return nil, err
	}
	return clientcmd.NewDefaultClientConfig(*config, nil).ClientConfig()
}
