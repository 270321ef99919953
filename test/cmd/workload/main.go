// Command workload is what test pods run, and their sandbox too. It waits until it is told to stop.
package main

import (
	"flag"
	"os"
	"os/signal"
	"runtime"
	"syscall"
)

func main() {
	holdMiB := flag.Int("hold-mib", 0, "memory to use")
	exit := flag.Bool("exit", false, "succeed at once")
	ignoreTerm := flag.Bool("ignore-term", false, "keep running after SIGTERM")
	flag.Parse()
	if *exit {
		return
	}
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM, syscall.SIGINT)
	held := make([]byte, *holdMiB<<20)
	for i := 0; i < len(held); i += os.Getpagesize() {
		held[i] = 1
	}
	for range stop {
		if !*ignoreTerm {
			break
		}
	}
	runtime.KeepAlive(held)
}
