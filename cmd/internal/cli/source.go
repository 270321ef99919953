package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"github.com/kube-actuary/actuary/agent"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cmd/internal/demo"
	"github.com/kube-actuary/actuary/cmd/internal/nodeflags"
)

// nodeFlags says where a live node's layers are.
type nodeFlags struct{ node agent.Node }

func (f *nodeFlags) register(cmd *cobra.Command) { nodeflags.Register(cmd.Flags(), &f.node) }

func (f *nodeFlags) resolve(api func(hostRoot string) (*rest.Config, error)) agent.Node {
	return nodeflags.Resolve(f.node, api)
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
