// Command actuary-agent runs on each node, and keeps checking that the kernel enforces what kubelet allocated.
//
// Every page of it is on every node, so it links as little as it can. The commands for people are in actuary.
package main

import (
	"context"
	"os"

	"github.com/kube-actuary/actuary/cmd/internal/daemon"
	"github.com/kube-actuary/actuary/cmd/internal/program"
)

// exitFailure is the status that actuary has for an error, too.
const exitFailure = 2

func main() { program.Main(run) }

func run(ctx context.Context) int {
	root := daemon.Command("actuary-agent")
	root.AddCommand(readerCommand(), shareStateCommand())
	program.RegisterVerbosity(root.PersistentFlags(), os.Stderr)
	root.Version = program.Build()
	root.SilenceErrors = true
	root.SilenceUsage = true
	root.CompletionOptions.DisableDefaultCmd = true
	if err := root.ExecuteContext(ctx); err != nil {
		program.Log(os.Stderr).Error("cannot run", "error", err)
		return exitFailure
	}
	return 0
}
