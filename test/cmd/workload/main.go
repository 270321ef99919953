// Command workload is what test pods run, and their sandbox too. It waits until it is told to stop.
package main

import (
	"context"
	"flag"
	"log"
	"os"
	"os/exec"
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
	spin := flag.Bool("spin", false, "keep one CPU busy")
	rest := flag.Duration("rest", 0, "with -spin, work and rest in turns of this length")
	fillFile := flag.String("fill-file", "", "on SIGUSR1, write to this file without end, and not to memory")
	runAway := flag.Bool("run-away", false, "take memory without end")
	flag.Parse()
	if *exit {
		return
	}
	if *exitAfter > 0 {
		time.AfterFunc(*exitAfter, func() { os.Exit(*exitCode) })
	}
	if *spin {
		go work(*rest)
	}
	if *runAway {
		takeMemory()
	}
	if *fillFile != "" {
		// The run before this one may have filled it.
		_ = os.Remove(*fillFile)
	}
	go overrunOnSignal(*fillFile)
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

func work(rest time.Duration) {
	for {
		for start := time.Now(); rest == 0 || time.Since(start) < rest; {
			runtime.Gosched()
		}
		time.Sleep(rest)
	}
}

// overrunOnSignal has this process take memory until it is killed on SIGUSR1, and a child of it on SIGUSR2.
func overrunOnSignal(file string) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGUSR1, syscall.SIGUSR2)
	for received := range signals {
		switch {
		case received == syscall.SIGUSR2:
			log.Print(exec.CommandContext(context.Background(), "/proc/self/exe", "-run-away").Run())
		case file != "":
			log.Print(fill(file))
		default:
			takeMemory()
		}
	}
}

func takeMemory() {
	for {
		chunk, err := syscall.Mmap(-1, 0, 1<<20, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON)
		if err != nil {
			log.Fatal(err)
		}
		for i := 0; i < len(chunk); i += os.Getpagesize() {
			chunk[i] = 1
		}
	}
}

func fill(name string) error {
	file, err := os.Create(name)
	for block := make([]byte, 64<<10); err == nil; {
		_, err = file.Write(block)
	}
	return err
}
