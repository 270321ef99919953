// Package cli is the command line: flags, wiring, and exit statuses.
package cli

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	"k8s.io/klog/v2"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/cmd/internal/credentials"
	"github.com/kube-actuary/actuary/cmd/internal/render"
)

// The exit statuses.
const (
	exitOK      = 0
	exitDrift   = 1
	exitUnknown = 2
)

// app is what all commands share.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	// isPlugin says that the program runs as `kubectl actuary`, and so not on a node.
	isPlugin    bool
	credentials credentials.Flags
	status      int
}

// Main runs the program, and returns its exit status.
func Main() int {
	// client-go logs each failed retry. The agent logs when an outage starts and ends, and the CLI reports it.
	klog.SetSlogLogger(slog.New(slog.DiscardHandler))
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	a := &app{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr, isPlugin: strings.HasPrefix(filepath.Base(os.Args[0]), "kubectl-")}
	if err := a.root().ExecuteContext(ctx); err != nil {
		a.warn(err.Error())
		return exitUnknown
	}
	return a.status
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "actuary",
		Short: "Check that the kernel enforces the CPU and memory that Kubernetes says a pod has",
		Example: `  actuary verify --demo              # check a recording of a real, broken node
  actuary explain oom-loop --demo    # one of its pods, layer by layer
  sudo actuary verify                # check this node
  kubectl actuary nodes              # the whole cluster, from a laptop`,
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
	root.AddCommand(a.verifyCommand(), a.explainCommand(), a.snapshotCommand(), a.nodesCommand(), a.agentCommand(),
		a.reassertCommand(), a.pruneCommand(), a.versionCommand())
	return root
}

// isRemote reports whether the program cannot be on the node that it is asked about.
func (a *app) isRemote() bool { return a.isPlugin || runtime.GOOS != "linux" }

func (a *app) warn(message string) { _, _ = fmt.Fprintln(a.stderr, "actuary:", render.Safe(message)) }

func (a *app) isTerminal() bool {
	file, ok := a.stdout.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

func (a *app) page() *render.Page {
	return render.NewPage(a.stdout, a.isTerminal() && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb")
}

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
