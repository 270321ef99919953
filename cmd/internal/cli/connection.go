package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kube-actuary/actuary/agent/plugin/cluster"
	"github.com/kube-actuary/actuary/cmd/internal/credentials"
	"github.com/kube-actuary/actuary/cmd/internal/program"
)

// registerConnection gives all commands kubectl's flags. The help shows only the usual ones.
func (a *app) registerConnection(root *cobra.Command) {
	flags := root.PersistentFlags()
	a.kubectl.AddFlags(flags)
	usual := map[string]string{
		"kubeconfig":      "the kubeconfig to use (default: as kubectl; on a node, also kubelet's)",
		"context":         "the kubeconfig context to use",
		"namespace":       "the pods' namespace (default: the context's; on a node, any)",
		"as":              "the user to impersonate; kubectl's other flags for the connection work too",
		"request-timeout": "how long to wait for each answer of the API server; 0 is 30s, and 10s for a node",
	}
	flags.VisitAll(func(flag *pflag.Flag) {
		usage, isUsual := usual[flag.Name]
		flag.Hidden = !isUsual
		if isUsual {
			flag.Usage = usage
		}
	})
	flags.StringVar(&a.agentNamespace, "agent-namespace", "actuary", "the namespace that the agent runs in")
	_ = root.RegisterFlagCompletionFunc("namespace", a.completeType("namespaces"))
}

// hasOwnCredentials reports whether the user has a kubeconfig, or has named a server or a context.
func (a *app) hasOwnCredentials() bool {
	raw, err := a.kubectl.ToRawKubeConfigLoader().RawConfig()
	isNamed := slices.ContainsFunc([]*string{a.kubectl.KubeConfig, a.kubectl.Context, a.kubectl.APIServer}, func(flag *string) bool { return *flag != "" })
	return err != nil || isNamed || len(raw.Clusters) > 0
}

// restConfig returns the credentials that kubectl would use. Where that would try localhost:8080, it says what is missing.
func (a *app) restConfig() (*rest.Config, error) {
	config, err := a.kubectl.ToRESTConfig()
	isDefault := err == nil && config.Host == clientcmd.ClusterDefaults.Server && *a.kubectl.APIServer == "" && os.Getenv("KUBERNETES_MASTER") == ""
	if clientcmd.IsEmptyConfig(err) || (isDefault && !a.hasOwnCredentials()) {
		return nil, credentials.ErrNone
	}
	if err != nil {
		return nil, fmt.Errorf("kubeconfig: %w", err)
	}
	return config, nil
}

// credentialsOnNode takes kubelet's before the pod's service account, which under `kubectl debug node` may read nothing.
func (a *app) credentialsOnNode(hostRoot string) (*rest.Config, error) {
	if !a.hasOwnCredentials() {
		if config, err := credentials.Kubelets(hostRoot); !errors.Is(err, credentials.ErrNone) {
			return config, err
		}
	}
	return a.restConfig()
}

func (a *app) cluster() (*cluster.Cluster, error) {
	config, err := a.restConfig()
	if err != nil {
		return nil, err
	}
	config.UserAgent = "kubectl-actuary/" + program.Version()
	config.WarningHandler = rest.NewWarningWriter(a.stderr, rest.WarningWriterOptions{Deduplicate: true})
	connection, err := cluster.New(config, a.kubectl, a.agentNamespace)
	if err != nil {
		return nil, err
	}
	connection.SetAsking(a.howToAsk())
	if a.forward != nil {
		connection.Forward = a.forward
	}
	return connection, nil
}

// namespace returns the one that kubectl would use.
func (a *app) namespace() (string, error) {
	namespace, _, err := a.kubectl.ToRawKubeConfigLoader().Namespace()
	return namespace, err
}

// connectionFlags returns those that chose the cluster and the user, quoted for a shell. A command that is printed for
// pasting must reach the same cluster. Credentials are left out.
func (a *app) connectionFlags() string {
	var text strings.Builder
	add := func(name string, values ...string) {
		for _, value := range values {
			if value != "" {
				fmt.Fprintf(&text, " --%s='%s'", name, strings.ReplaceAll(value, "'", `'\''`))
			}
		}
	}
	add("kubeconfig", *a.kubectl.KubeConfig)
	add("context", *a.kubectl.Context)
	add("cluster", *a.kubectl.ClusterName)
	add("server", *a.kubectl.APIServer)
	add("user", *a.kubectl.AuthInfoName)
	add("as", *a.kubectl.Impersonate)
	add("as-group", *a.kubectl.ImpersonateGroup...)
	return text.String()
}
