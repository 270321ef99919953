// Command kindcluster creates a kind cluster, runs a program against it, and deletes the cluster.
//
// It uses kind's stock node image, unless `testnode -profile kind` has provided another.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/kube-actuary/actuary/test/internal/dockerhost"
	"github.com/kube-actuary/actuary/test/internal/process"
	"github.com/kube-actuary/actuary/test/internal/tools"
)

const (
	createTimeout = 40 * time.Minute
	tidyTimeout   = 10 * time.Minute
)

func main() {
	log.SetFlags(log.Ltime)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:])
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

// cluster has a kubeconfig of its own, so the user's is left alone.
type cluster struct{ kind, name, kubeconfig string }

func run(ctx context.Context, program []string) (err error) {
	if len(program) == 0 {
		return errors.New("usage: kindcluster PROGRAM [ARG...]")
	}
	dir, err := os.MkdirTemp("", "actuary-kind")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	c := cluster{name: fmt.Sprint("actuary-", os.Getpid()), kubeconfig: filepath.Join(dir, "kubeconfig")}
	if c.kind, err = tools.Go(ctx, "kind"); err != nil {
		return err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tidyTimeout)
		defer cancel()
		if err != nil {
			_ = c.run(ctx, c.kind, "export", "logs", filepath.Join("artifacts", "kind-logs"))
		}
		err = errors.Join(err, c.run(ctx, c.kind, "delete", "cluster"))
	}()
	if err := c.create(ctx); err != nil {
		return err
	}
	return c.run(ctx, program[0], program[1:]...)
}

func (c cluster) create(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, createTimeout)
	defer cancel()
	args := []string{"create", "cluster", "--retain", "--wait", "10m"}
	if dir := os.Getenv("TESTNODE_DIR"); dir != "" {
		args = append(args, "--config", filepath.Join(dir, dockerhost.ConfigFile))
	}
	log.Printf("creating kind cluster %s", c.name)
	if err := c.run(ctx, c.kind, args...); err != nil {
		return fmt.Errorf("kind create cluster: %w", err)
	}
	fsType, err := process.Pipe(ctx, nil, "docker", "exec", c.name+"-control-plane", "stat", "--file-system", "--format=%T", "/sys/fs/cgroup")
	if fsType = strings.TrimSpace(fsType); err == nil && fsType != "cgroup2fs" {
		return fmt.Errorf("the node's cgroups are %s, not v2: run `make e2e-kind KIND=emulated`", fsType)
	}
	log.Printf("the node's cgroups are %s", fsType)
	return err
}

func (c cluster) run(ctx context.Context, name string, args ...string) error {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	cmd.Env = append(os.Environ(), "KIND_CLUSTER_NAME="+c.name, "KUBECONFIG="+c.kubeconfig)
	return cmd.Run()
}
