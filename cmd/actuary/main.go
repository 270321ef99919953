// Command actuary checks that the kernel enforces the CPU and memory that Kubernetes says a pod has.
// It is the node agent, the node debug CLI and, when named kubectl-actuary, a kubectl plugin.
package main

import (
	"os"

	"github.com/kube-actuary/actuary/cmd/internal/cli"
)

func main() { os.Exit(cli.Main()) }
