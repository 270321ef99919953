// Package program has what the two programs share: their version, their start, and their log.
package program

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"

	"k8s.io/klog/v2"
)

// release is set by the linker, in builds that the Makefile or the Dockerfile makes.
var release string

// Version returns the release, or "dev".
func Version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "dev"
}

// Build returns the version with the compiler and the platform, as in "1.2.3 (go1.26.1, linux/amd64)".
func Build() string {
	return fmt.Sprintf("%s (%s, %s/%s)", Version(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

// Main calls run with a context that a signal ends, and exits with the status that it returns.
func Main(run func(context.Context) int) {
	// client-go logs each failed retry. The agent logs when an outage starts and ends, and a command reports it.
	klog.SetSlogLogger(slog.New(slog.DiscardHandler))
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	// A terminal that closes must not cut a repair short. Under nohup it must not end it either.
	if !signal.Ignored(syscall.SIGHUP) {
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	// A second Ctrl-C ends the program at once.
	context.AfterFunc(ctx, func() { signal.Reset(os.Interrupt) })
	status := run(ctx)
	stop()
	os.Exit(status)
}
