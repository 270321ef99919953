// Package cli is the command line: flags, wiring, and exit statuses.
package cli

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/cmd/internal/credentials"
	"github.com/kube-actuary/actuary/cmd/internal/daemon"
	"github.com/kube-actuary/actuary/cmd/internal/render"
)

// The exit statuses.
const (
	exitOK      = 0
	exitDrift   = 1
	exitUnknown = 2
)

// Streams is where the program reads and writes.
type Streams struct {
	In          io.Reader
	Out, ErrOut io.Writer
}

// app is what all commands share.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	// isPlugin says that the program runs as `kubectl actuary`, and so not on a node.
	isPlugin    bool
	credentials credentials.Flags
	status      int
}

// Run runs the program and returns its exit status. args starts with the program's name, as os.Args does.
func Run(ctx context.Context, streams Streams, args []string) int {
	a := &app{
		stdin:    streams.In,
		stdout:   streams.Out,
		stderr:   streams.ErrOut,
		isPlugin: strings.HasPrefix(filepath.Base(args[0]), "kubectl-"),
	}
	root := a.root()
	root.SetArgs(args[1:])
	if err := root.ExecuteContext(ctx); err != nil {
		a.warn(err.Error())
		return exitUnknown
	}
	return a.status
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "actuary",
		Short: "Check that the kernel enforces the CPU and memory that Kubernetes says a pod has",
		Example: `  actuary verify --demo                 # check a recording of a real, broken node
  actuary explain oom-loop --demo       # one of its pods, layer by layer
  kubectl actuary wait deploy/web       # wait until the kernel has a resize
  kubectl actuary explain deploy/web    # if it does not, see why
  kubectl actuary nodes                 # the whole cluster
  sudo actuary verify                   # check this node`,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	if a.isPlugin {
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl actuary"}
	}
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	flags := root.PersistentFlags()
	flags.StringVar(&a.credentials.Kubeconfig, "kubeconfig", "", "the kubeconfig to use (default: as kubectl; on a node, also kubelet's)")
	flags.StringVar(&a.credentials.Context, "context", "", "the kubeconfig context to use")
	root.AddCommand(a.verifyCommand(), a.explainCommand(), a.snapshotCommand(), a.nodesCommand(), a.podsCommand(), a.waitCommand(),
		daemon.Command("agent"), a.watchdogCommand(), a.controllerCommand(), a.placeholderCommand(),
		a.reassertCommand(), a.pruneCommand(), a.healthCommand(), a.versionCommand())
	return root
}

// isRemote reports whether the program cannot be on the node that it is asked about.
func (a *app) isRemote() bool { return a.isPlugin || runtime.GOOS != "linux" }

func (a *app) warn(message string) { _, _ = fmt.Fprintln(a.stderr, "actuary:", render.Safe(message)) }

func (a *app) exitWith(state actuals.State) {
	switch state {
	case actuals.OK, actuals.Resizing:
		a.status = exitOK
	case actuals.Drift:
		a.status = exitDrift
	default:
		a.status = exitUnknown
	}
}
