// Command testnode runs test clusters that need no Docker, no registry and no cgroup v2 on the host.
//
// Each lives in a network namespace of its own, which ends with it. It needs root.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"github.com/kube-actuary/actuary/test/internal/emulated"
)

const usage = `usage: testnode [-profile NAME] [-number N] COMMAND

Clusters of one profile can run side by side, if each has its own -number. The default is 1.

  up            start the cluster in the background, and wait until it is ready
  down          stop it
  exec PROGRAM  run a program where it can reach the cluster, with KUBECONFIG set and kubectl on the PATH
  ssh [SCRIPT]  run a script, or a shell, as root on the machine
  run PROGRAM   up, exec, and down
  profiles      list the profiles, and the tests that the matrix runs on each`

func main() {
	log.SetFlags(log.Ltime)
	profile := flag.String("profile", "default", "the kind of node")
	number := flag.Int("number", 1, "which of the clusters of that kind")
	flag.Usage = func() { fmt.Fprintln(os.Stderr, usage) }
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *profile, *number, flag.Args())
	stop()
	// A program that was run has said for itself what went wrong.
	if exit, ok := err.(*exec.ExitError); ok { //nolint:errorlint // A wrapped one is a failure of our own.
		os.Exit(exit.ExitCode())
	}
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, profile string, number int, args []string) error {
	if len(args) == 0 {
		return errors.New(usage)
	}
	if args[0] == "profiles" {
		for _, profile := range emulated.Profiles() {
			fmt.Println(profile.Name, cmp.Or(profile.Scenarios, "Shapes"))
		}
		return nil
	}
	if os.Geteuid() != 0 {
		return errors.New("a test node needs root, for its network namespace and its disk")
	}
	s, err := newSupervisor(profile, number)
	if err != nil {
		return err
	}
	command := args[0]
	rest := args[1:]
	switch {
	case command == "up":
		return s.up(ctx, detached)
	case command == "down":
		return s.down(ctx)
	case command == "serve":
		return s.serve(ctx)
	case command == "ssh":
		return s.ssh(ctx, rest)
	case command == "exec" && len(rest) > 0:
		return s.exec(ctx, rest)
	case command == "run" && len(rest) > 0:
		return s.run(ctx, rest)
	default:
		return errors.New(usage)
	}
}
