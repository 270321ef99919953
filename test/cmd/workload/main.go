// Command workload is what test pods run, and their sandbox too. It waits until it is told to stop.
package main

import (
	"flag"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"
)

func main() {
	holdMiB := flag.Int("hold-mib", 0, "memory to use")
	exit := flag.Bool("exit", false, "succeed at once")
	ignoreTerm := flag.Bool("ignore-term", false, "keep running after SIGTERM")
	exitAfter := flag.Duration("exit-after", 0, "end by itself after this long")
	exitCode := flag.Int("exit-code", 0, "the code that -exit-after ends with")
	flag.Parse()
	if *exit {
		return
	}
	if *exitAfter > 0 {
		time.AfterFunc(*exitAfter, func() { os.Exit(*exitCode) })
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
