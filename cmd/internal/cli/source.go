package cli

import (
	"cmp"
	"context"
	"errors"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"github.com/kube-actuary/actuary/agent"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cmd/internal/demo"
)

// mountedHost is where the DaemonSet and `kubectl debug node` put the node's files.
const mountedHost = "/host"

// nodeFlags says where a live node's layers are.
type nodeFlags struct{ node agent.Node }

func (f *nodeFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.node.Name, "node", "", "the node's name (default: $NODE_NAME, else the host name)")
	flags.StringVar(&f.node.HostRoot, "host-root", "", "where the node's root directory is (default: /host if that has cgroups, else /)")
	flags.StringVar(&f.node.CgroupRoot, "cgroup-root", "", "where the node's cgroups are mounted (default: sys/fs/cgroup under the host root)")
	// The environment carries the DaemonSet's settings to commands that are run in its pod.
	flags.StringVar(&f.node.CRISocket, "cri-socket", os.Getenv("ACTUARY_CRI_SOCKET"), "the runtime's socket (default: $ACTUARY_CRI_SOCKET, else found under the host root)")
	flags.BoolVar(&f.node.NoCRI, "no-cri", os.Getenv("ACTUARY_NO_CRI") == "true", "leave the runtime alone, and compare only the API with the kernel")
	flags.StringVar(&f.node.StateDir, "state-dir", os.Getenv("ACTUARY_STATE_DIR"), "the directory of the agent's history and state (default: $ACTUARY_STATE_DIR; without that, the agent saves nothing and other commands read /var/lib/actuary)")
	flags.StringVar(&f.node.KnownWriters, "known-writers", os.Getenv("ACTUARY_KNOWN_WRITERS"), "a YAML list of what may change cgroups besides kubelet (default: $ACTUARY_KNOWN_WRITERS)")
}

// resolve fills in the defaults.
func (f *nodeFlags) resolve(api func(hostRoot string) (*rest.Config, error)) agent.Node {
	node := f.node
	hostname, _ := os.Hostname()
	node.Name = cmp.Or(node.Name, os.Getenv("NODE_NAME"), strings.ToLower(hostname))
	if _, err := os.Stat(mountedHost + "/sys/fs/cgroup"); node.HostRoot == "" && err == nil {
		node.HostRoot = mountedHost
	}
	node.HostRoot = cmp.Or(node.HostRoot, "/")
	node.API = func() (*rest.Config, error) {
		config, err := api(node.HostRoot)
		if err == nil {
			config.UserAgent = "actuary/" + version()
		}
		return config, err
	}
	return node
}

// sourceFlags chooses between this node and a recorded one.
type sourceFlags struct {
	nodeFlags
	snapshot string
	demo     bool
}

func (f *sourceFlags) register(cmd *cobra.Command) {
	f.nodeFlags.register(cmd)
	cmd.Flags().StringVar(&f.snapshot, "snapshot", "", "check the node recorded in a directory or .tar.gz; - is standard input")
	cmd.Flags().BoolVar(&f.demo, "demo", false, "check the built-in recording of a real node with faults")
	cmd.MarkFlagsMutuallyExclusive("snapshot", "demo")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		// An unset variable in a script must not turn into a check of whatever machine runs it.
		if cmd.Flags().Changed("snapshot") && f.snapshot == "" {
			return errors.New("--snapshot needs a path")
		}
		return nil
	}
}

func (f *sourceFlags) isLive() bool { return f.snapshot == "" && !f.demo }

func (a *app) check(ctx context.Context, source *sourceFlags) (*report.Report, error) {
	recording := agent.Recording{Path: source.snapshot, Node: source.node.Name, KnownWriters: source.node.KnownWriters}
	switch {
	case source.isLive():
		result, err := agent.Check(ctx, source.resolve(a.credentials.OnNode))
		if err == nil {
			a.warnIfNoNode(result)
		}
		return result, err
	case source.demo:
		recording.Path = "of the demo"
		recording.Archive = demo.Archive()
	case source.snapshot == "-":
		recording.Path = "on standard input"
		recording.Archive = a.stdin
	}
	return agent.CheckRecording(recording)
}
