package cli

import (
	"fmt"
	"os"
	"runtime/debug"
	"strconv"

	"github.com/spf13/cobra"
)

// memoryLimitVariable has the container's memory limit in bytes. The chart sets it through the downward API.
const memoryLimitVariable = "ACTUARY_MEMORY_LIMIT"

// limitMemory has Go's collector keep the command within its part of the container's limit. GOMEMLIMIT overrides it.
func limitMemory(cmd *cobra.Command, _ []string) error {
	text := os.Getenv(memoryLimitVariable)
	if text == "" || os.Getenv("GOMEMLIMIT") != "" {
		return nil
	}
	containerBytes, err := strconv.ParseInt(text, 10, 64)
	if err != nil || containerBytes <= 0 {
		return fmt.Errorf("$%s must be a number of bytes above zero, not %q", memoryLimitVariable, text)
	}
	debug.SetMemoryLimit(memoryShare(cmd.Name(), containerBytes))
	// A command in the agent's container is as sparing as the agent.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(agentGCPercent)
	}
	return nil
}

// memoryShare gives half to the agent, and a quarter to a command that `kubectl exec` runs beside it. The last quarter
// is for the program's file, which Go does not count, and for the kernel. Of 128Mi, that is 64, 32 and 32.
func memoryShare(command string, containerBytes int64) int64 {
	if command == "agent" {
		return containerBytes / 2
	}
	return containerBytes / 4
}
