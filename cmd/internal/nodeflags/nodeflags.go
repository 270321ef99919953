// Package nodeflags has the flags that say where a live node's layers are. Both programs take them.
package nodeflags

import (
	"cmp"
	"os"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"

	"github.com/kube-actuary/actuary/agent"
	"github.com/kube-actuary/actuary/cmd/internal/program"
)

// mountedHost is where the DaemonSet and `kubectl debug node` put the node's files.
const mountedHost = "/host"

// Register binds the flags to the fields of node.
func Register(flags *pflag.FlagSet, node *agent.Node) {
	flags.StringVar(&node.Name, "node", "", "the node's name (default: $NODE_NAME, else the host name)")
	flags.StringVar(&node.HostRoot, "host-root", "", "where the node's root directory is (default: /host if that has cgroups, else /)")
	flags.StringVar(&node.CgroupRoot, "cgroup-root", "", "where the node's cgroups are mounted (default: sys/fs/cgroup under the host root)")
	// The environment carries the DaemonSet's settings to commands that are run in its pod.
	flags.StringVar(&node.CRISocket, "cri-socket", os.Getenv("ACTUARY_CRI_SOCKET"), "the runtime's socket (default: $ACTUARY_CRI_SOCKET, else found under the host root)")
	flags.BoolVar(&node.NoCRI, "no-cri", os.Getenv("ACTUARY_NO_CRI") == "true", "leave the runtime alone, and compare only the API with the kernel")
	flags.BoolVar(&node.ConfineReads, "confine-reads", os.Getenv("ACTUARY_CONFINE_READS") == "true", "read pods by impersonating the node, as the chart's confineReads needs")
	flags.StringVar(&node.StateDir, "state-dir", os.Getenv("ACTUARY_STATE_DIR"), "the directory of the agent's history and state (default: $ACTUARY_STATE_DIR; without that, the agent saves nothing and other commands read /var/lib/actuary)")
	flags.StringVar(&node.KnownWriters, "known-writers", os.Getenv("ACTUARY_KNOWN_WRITERS"), "a YAML list of what may change cgroups besides kubelet (default: $ACTUARY_KNOWN_WRITERS)")
}

// Resolve fills in what the flags left open. api finds the credentials, given where the node's files are.
func Resolve(node agent.Node, api func(hostRoot string) (*rest.Config, error)) agent.Node {
	hostname, _ := os.Hostname()
	node.Name = cmp.Or(node.Name, os.Getenv("NODE_NAME"), strings.ToLower(hostname))
	if _, err := os.Stat(mountedHost + "/sys/fs/cgroup"); node.HostRoot == "" && err == nil {
		node.HostRoot = mountedHost
	}
	node.HostRoot = cmp.Or(node.HostRoot, "/")
	node.API = func() (*rest.Config, error) {
		config, err := api(node.HostRoot)
		if err == nil {
			config.UserAgent = "actuary/" + program.Version()
		}
		return config, err
	}
	return node
}
