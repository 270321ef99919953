// Command actuary checks that the kernel enforces the CPU and memory that Kubernetes says a pod has.
// It is the node's debug tool, the cluster's controller and, when named kubectl-actuary, a kubectl plugin.
package main

import (
	"context"
	"os"

	"github.com/kube-actuary/actuary/cmd/internal/cli"
	"github.com/kube-actuary/actuary/cmd/internal/program"
)

func main() {
	program.Main(func(ctx context.Context) int {
		return cli.Run(ctx, cli.Streams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}, os.Args)
	})
}
