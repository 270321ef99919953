// Package cli is the command line: flags, wiring, and exit statuses.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/plugin/cluster"
	"github.com/kube-actuary/actuary/cmd/internal/daemon"
	"github.com/kube-actuary/actuary/cmd/internal/program"
	"github.com/kube-actuary/actuary/cmd/internal/render"
)

// exitStatus is how a command ends that has said all there is to say, and has not found all well.
type exitStatus int

const (
	exitDrift   exitStatus = 1
	exitUnknown exitStatus = 2
)

func (s exitStatus) Error() string { return fmt.Sprint("exit status ", int(s)) }

// exitFor returns how a command ends that has found a state.
func exitFor(state actuals.State) error {
	switch state {
	case actuals.OK, actuals.Resizing:
		return nil
	case actuals.Drift:
		return exitDrift
	default:
		return exitUnknown
	}
}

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
	isPlugin bool
	// kubectl has the flags that choose a cluster, a user and a namespace.
	kubectl        *genericclioptions.ConfigFlags
	agentNamespace string
	asking         asking
	// forward is nil for a real port-forward.
	forward cluster.Forwarder
}

// Run runs the program and returns its exit status. args starts with the program's name, as os.Args does.
func Run(ctx context.Context, streams Streams, args []string) int {
	a := &app{stdin: streams.In, stdout: streams.Out, stderr: streams.ErrOut, kubectl: genericclioptions.NewConfigFlags(true)}
	return a.run(ctx, args)
}

func (a *app) run(ctx context.Context, args []string) int {
	name := filepath.Base(args[0])
	args = args[1:]
	// kubectl runs a program of this name to complete a plugin's arguments.
	completes := strings.HasPrefix(name, "kubectl_complete-")
	if completes {
		args = append([]string{cobra.ShellCompRequestCmd}, args...)
	}
	a.isPlugin = completes || strings.HasPrefix(name, "kubectl-")
	root := a.root()
	root.SetArgs(args)
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	if status, isStatus := errors.AsType[exitStatus](err); isStatus {
		return int(status)
	}
	a.warn(err.Error())
	return int(exitUnknown)
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "actuary",
		Short: "Check that the kernel enforces the CPU and memory that Kubernetes says a pod has",
		Example: `  actuary explain update-ignored --demo                     # a recorded pod with a fault, layer by layer
  kubectl actuary top -n shop                               # what each container has, and how it fares
  kubectl actuary resize deploy/web --limits memory=512Mi   # predict a resize, make it, and prove it
  kubectl actuary explain deploy/web                        # why the kernel does not have the spec
  kubectl actuary nodes                                     # the whole cluster
  sudo actuary verify                                       # check this node`,
		Version:       program.Build(),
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
	root.SetVersionTemplate("actuary {{.Version}}\n")
	a.registerConnection(root)
	program.RegisterVerbosity(root.PersistentFlags(), a.stderr)
	root.AddCommand(
		a.withSource(a.topCommand()), a.withSource(a.resizeCommand()), a.waitCommand(), a.withSource(a.podsCommand()),
		a.withSource(a.explainCommand()), a.withSource(a.reassertCommand()),
		a.withSource(a.nodesCommand()), a.withSource(a.verifyCommand()),
		a.snapshotCommand(), a.healthCommand(), a.pruneCommand(), a.versionCommand(),
		daemon.Command("agent"), a.watchdogCommand(), a.controllerCommand(), a.placeholderCommand(),
	)
	return root
}

// isRemote reports whether the program cannot be on the node that it is asked about.
func (a *app) isRemote() bool { return a.isPlugin || runtime.GOOS != "linux" }

func (a *app) warn(message string) { _, _ = fmt.Fprintln(a.stderr, "actuary:", render.Safe(message)) }
