package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"

	"github.com/kube-actuary/actuary/agent/plugin/cluster"
	"github.com/kube-actuary/actuary/cmd/internal/render"
)

// kubeletNote follows the output of a command that has read a node through its kubelet.
const kubeletNote = "this was read through kubelet, which shows memory.max, cpu.max, cpu.weight and usage. " +
	"It does not show the runtime's records, memory.high, memory.min, memory.low, swap, CPU sets or huge pages. " +
	"The agent checks those, and adds watching, OOM kills, history, `wait` for tenants, and the Nodes' annotations."

// asking is --source, and what has come of asking the nodes.
type asking struct {
	source cluster.Source
	// usedKubelet says that a node has answered through its kubelet, and hasNoted that the user was told.
	usedKubelet, hasNoted bool
	// showsProgress is false for a command that has a line of progress of its own.
	showsProgress bool
}

func (f *asking) String() string { return cmp.Or(string(f.source), "auto") }
func (*asking) Type() string     { return "source" }

func (f *asking) Set(text string) error {
	source, isKnown := map[string]cluster.Source{"auto": cluster.BestSource, "agent": cluster.AgentSource, "kubelet": cluster.KubeletSource}[text]
	if !isKnown {
		return errors.New("use auto, agent or kubelet")
	}
	f.source = source
	return nil
}

// withSource gives --source to a command that asks nodes.
func (a *app) withSource(cmd *cobra.Command) *cobra.Command {
	flags := cmd.Flags()
	flags.Var(&a.asking, "source", "what to read a node through: agent, kubelet, or auto, which is kubelet where no agent is installed")
	_ = cmd.RegisterFlagCompletionFunc("source", cobra.FixedCompletions([]string{"auto", "agent", "kubelet"}, cobra.ShellCompDirectiveNoFileComp))
	for _, elsewhere := range []string{"snapshot", "demo", "host-root", "cgroup-root"} {
		if flags.Lookup(elsewhere) != nil {
			cmd.MarkFlagsMutuallyExclusive("source", elsewhere)
		}
	}
	run := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		// Both sources are reached through the cluster.
		if remote := flags.Lookup("remote"); remote != nil && flags.Changed("source") {
			if remote.Changed && remote.Value.String() == "false" {
				return errors.New("--source is for asking the cluster, so it does not go with --remote=false")
			}
			_ = remote.Value.Set("true")
		}
		// The nodes' replies are garbage at once. By Go's default they would double the memory that the pods take.
		if os.Getenv("GOGC") == "" {
			debug.SetGCPercent(50)
		}
		defer a.noteKubelet()
		return run(cmd, args)
	}
	return cmd
}

// howToAsk shows on a terminal how far the asking of the nodes has come.
func (a *app) howToAsk() cluster.Asking {
	line := render.NewProgress(a.stderr, terminalOf(a.stderr))
	return cluster.Asking{Source: a.asking.source, Progress: func(progress cluster.Progress) {
		a.asking.usedKubelet = a.asking.usedKubelet || progress.ThroughKubelet
		switch {
		case progress.Measuring > 0:
			line.Say(fmt.Sprintf("Measuring the CPU for %s", progress.Measuring.Round(time.Second)))
		case !a.asking.showsProgress || progress.Total == 0:
		case progress.Done < progress.Total:
			line.Say(fmt.Sprintf("Asking the nodes: %d of %d have answered", progress.Done, progress.Total))
		default:
			line.Clear()
		}
	}}
}

// noteKubelet says once what kubelet cannot show, if a node was read through it.
func (a *app) noteKubelet() {
	if a.asking.usedKubelet && !a.asking.hasNoted {
		a.asking.hasNoted = true
		a.warn(kubeletNote)
	}
}
