package daemon

import (
	"fmt"
	"os"
	"runtime/debug"
	"strconv"
)

const (
	// memoryLimitVariable has the container's memory limit in bytes. The chart sets it through the downward API.
	memoryLimitVariable = "ACTUARY_MEMORY_LIMIT"
	// gcPercent trades CPU for memory, as the agent makes little garbage and runs on every node.
	gcPercent = 25
)

// limitMemory has Go's collector keep the agent within three quarters of its container's limit. The rest is for the
// program's file, which Go does not count, and for the kernel. GOGC and GOMEMLIMIT override it.
func limitMemory() error {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	text := os.Getenv(memoryLimitVariable)
	if text == "" || os.Getenv("GOMEMLIMIT") != "" {
		return nil
	}
	containerBytes, err := strconv.ParseInt(text, 10, 64)
	if err != nil || containerBytes <= 0 {
		return fmt.Errorf("$%s must be a number of bytes above zero, not %q", memoryLimitVariable, text)
	}
	debug.SetMemoryLimit(containerBytes / 4 * 3)
	return nil
}
