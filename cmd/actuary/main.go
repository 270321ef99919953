// Command actuary checks that the kernel enforces the CPU and memory that Kubernetes says a pod has.
// It is the node agent, the node debug CLI and, when named kubectl-actuary, a kubectl plugin.
package main

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"k8s.io/klog/v2"

	"github.com/kube-actuary/actuary/cmd/internal/cli"
)

func main() {
	// client-go logs each failed retry. The agent logs when an outage starts and ends, and the CLI reports it.
	klog.SetSlogLogger(slog.New(slog.DiscardHandler))
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	status := cli.Run(ctx, cli.Streams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}, os.Args)
	stop()
	os.Exit(status)
}
