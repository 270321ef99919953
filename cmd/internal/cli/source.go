package cli

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/kube-actuary/actuary/agent"
	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/plugin/evidence"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/cmd/internal/demo"
	"github.com/kube-actuary/actuary/cmd/internal/nodeflags"
)

// nodeFlags chooses between this machine and a node in the cluster, and says where this machine's layers are.
type nodeFlags struct {
	node   agent.Node
	remote bool
}

func (f *nodeFlags) register(a *app, cmd *cobra.Command) {
	nodeflags.Register(cmd.Flags(), &f.node)
	cmd.Flags().BoolVar(&f.remote, "remote", a.isRemote(), "ask the cluster, and do not examine this machine")
	_ = cmd.RegisterFlagCompletionFunc("node", a.completeType("nodes"))
}

// asksCluster reports whether the command is for the cluster. A user who says where the node's files are means this machine.
func (f *nodeFlags) asksCluster() bool {
	return f.remote && f.node.HostRoot == "" && f.node.CgroupRoot == ""
}

func (a *app) thisNode(f *nodeFlags) agent.Node {
	return nodeflags.Resolve(f.node, a.credentialsOnNode)
}

// sourceFlags adds the choice of a recorded node.
type sourceFlags struct {
	nodeFlags
	snapshot string
	demo     bool
}

func (f *sourceFlags) register(a *app, cmd *cobra.Command) {
	f.nodeFlags.register(a, cmd)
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

func (f *sourceFlags) asksCluster() bool { return f.isLive() && f.nodeFlags.asksCluster() }

// check checks this machine or a recording.
func (a *app) check(ctx context.Context, source *sourceFlags) (*report.Report, error) {
	recording := agent.Recording{Path: source.snapshot, Node: source.node.Name, KnownWriters: source.node.KnownWriters}
	switch {
	case source.isLive():
		result, err := agent.Check(ctx, a.thisNode(&source.nodeFlags))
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

// measure is check with two readings of the CPU. A recording has its own, and so has a meter that was used before.
func (a *app) measure(ctx context.Context, source *sourceFlags, meter *evidence.CPUMeter) (*report.Report, error) {
	node, err := a.check(ctx, source)
	if err != nil || !source.isLive() {
		return node, err
	}
	isFirst := meter.IsUnused()
	meter.Complete(node)
	if isFirst && meter.Wait(ctx, func(time.Duration) {}) {
		return a.measure(ctx, source, meter)
	}
	return node, nil
}

// warnIfNoNode helps a user who has run the program on a Linux laptop under its own name.
func (a *app) warnIfNoNode(result *report.Report) {
	if slices.Contains(result.Unreadable, actuals.LayerKernel) && slices.Contains(result.Unreadable, actuals.LayerRuntime) {
		a.warn("this examined the machine that it runs on. If that is not a node, pass --remote to ask the cluster")
	}
}

var errNoNode = errors.New("this command examines one node: name it with --node, or name one of its pods. " +
	"`kubectl actuary nodes` and `kubectl actuary pods -A` show the whole cluster, and --remote=false examines this machine")
