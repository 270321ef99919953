// Package credentials finds the way to the API server, from a laptop, a pod or a node.
package credentials

import (
	"errors"
	"fmt"
	"os"

	securejoin "github.com/cyphar/filepath-securejoin"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Flags is the flags that choose credentials. They work as kubectl's do.
type Flags struct {
	Kubeconfig, Context, Namespace string
}

func (f Flags) loader() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = f.Kubeconfig
	rules.MigrationRules = nil
	overrides := &clientcmd.ConfigOverrides{CurrentContext: f.Context, Context: clientcmdapi.Context{Namespace: f.Namespace}}
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)
}

// User returns the credentials that kubectl would use: the user's kubeconfig, or else the pod's service account.
func (f Flags) User() (*rest.Config, error) {
	config, err := f.loader().ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("found no kubeconfig and no service account: pass --kubeconfig, or set KUBECONFIG")
	}
	if err != nil {
		return nil, fmt.Errorf("kubeconfig: %w", err)
	}
	return config, nil
}

// DefaultNamespace returns the namespace that kubectl would use.
func (f Flags) DefaultNamespace() (string, error) {
	namespace, _, err := f.loader().Namespace()
	return namespace, err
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

// OnNode is User, but without a kubeconfig of the user's it takes kubelet's, which may read this node and its
// pods. That comes before the service account, which under `kubectl debug node` may read nothing.
func (f Flags) OnNode(hostRoot string) (*rest.Config, error) {
	if own, err := f.loader().RawConfig(); err != nil || f.Kubeconfig != "" || f.Context != "" || len(own.Clusters) > 0 {
		return f.User()
	}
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
	return f.User()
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
