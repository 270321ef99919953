package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/kube-actuary/actuary/test/internal/dockerhost"
	"github.com/kube-actuary/actuary/test/internal/emulated"
	"github.com/kube-actuary/actuary/test/internal/machine"
	"github.com/kube-actuary/actuary/test/internal/process"
	"github.com/kube-actuary/actuary/test/internal/tools"
	"github.com/kube-actuary/actuary/test/internal/wait"
)

const (
	upTimeout   = 20 * time.Minute
	downTimeout = time.Minute
)

// cluster is what a supervisor runs.
type cluster interface {
	Start(ctx context.Context) error
	Stop()
}

// supervisor is the process, `testnode serve`, that owns a cluster's network namespace and all its programs.
type supervisor struct {
	profile string
	number  int
	dir     string
}

func newSupervisor(profile string, number int) (*supervisor, error) {
	cache, err := tools.CacheDir()
	dir := filepath.Join(cache, "run", fmt.Sprint(filepath.Base(profile), "-", number))
	return &supervisor{profile: profile, number: number, dir: dir}, err
}

func (s *supervisor) serveArgs() []string {
	return []string{"-profile", s.profile, "-number", strconv.Itoa(s.number), "serve"}
}

func (s *supervisor) file(name string) string { return filepath.Join(s.dir, name) }

func (s *supervisor) prepare(ctx context.Context) (cluster, error) {
	if _, err := tools.AllGo(ctx, "kubectl", "helm"); err != nil {
		return nil, err
	}
	if s.profile == dockerhost.Profile {
		return dockerhost.Prepare(ctx, s.dir)
	}
	profile, err := emulated.ProfileNamed(s.profile)
	if err != nil {
		return nil, err
	}
	return emulated.Prepare(ctx, profile, s.dir)
}

// lifetime says whether a cluster outlives the command that started it.
type lifetime bool

const (
	attached lifetime = false
	detached lifetime = true
)

func (s *supervisor) up(ctx context.Context, life lifetime) error {
	// The supervisor's namespace has no way out, so all downloads happen here.
	if _, err := s.prepare(ctx); err != nil {
		return err
	}
	if err := s.down(ctx); err != nil {
		return err
	}
	if err := errors.Join(os.RemoveAll(s.dir), os.MkdirAll(s.dir, 0o700)); err != nil {
		return err
	}
	log.Printf("starting the %s node; its logs are in %s", s.profile, s.dir)
	cmd := exec.CommandContext(context.WithoutCancel(ctx), "/proc/self/exe", s.serveArgs()...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Setsid: true}
	if life == attached {
		cmd.SysProcAttr.Pdeathsig = syscall.SIGTERM
	}
	daemon, err := process.Start(cmd, s.file("testnode.log"))
	if err != nil {
		return err
	}
	if err := os.WriteFile(s.file("pid"), []byte(fmt.Sprint(daemon.PID())), 0o600); err != nil {
		return err
	}
	err = wait.For(ctx, upTimeout, "the node", func(context.Context) error {
		_, err := os.Stat(s.file("ready"))
		return errors.Join(daemon.Alive(), err)
	})
	if err != nil {
		daemon.Signal(syscall.SIGTERM)
		return err
	}
	log.Print("ready")
	return nil
}

func (s *supervisor) serve(ctx context.Context) error {
	c, err := s.prepare(ctx)
	if err != nil {
		return err
	}
	defer os.RemoveAll(s.file("payload"))
	defer os.Remove(s.file("payload.img"))
	defer c.Stop()
	if err := c.Start(ctx); err != nil {
		return err
	}
	if err := os.WriteFile(s.file("ready"), nil, 0o600); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}

// pid returns the ID of the running supervisor. IDs are reused, so the process must also look like one.
func (s *supervisor) pid() (int, bool) {
	text, _ := os.ReadFile(s.file("pid"))
	pid, err := strconv.Atoi(string(text))
	cmdline, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	return pid, err == nil && strings.HasSuffix(string(cmdline), strings.Join(s.serveArgs(), "\x00")+"\x00")
}

func (s *supervisor) down(ctx context.Context) error {
	pid, running := s.pid()
	if !running {
		return nil
	}
	if err := syscall.Kill(pid, syscall.SIGTERM); err != nil {
		return err
	}
	return wait.For(context.WithoutCancel(ctx), downTimeout, "the node to stop", func(context.Context) error {
		if _, running := s.pid(); running {
			return fmt.Errorf("process %d still runs", pid)
		}
		return nil
	})
}

func (s *supervisor) exec(ctx context.Context, args []string) error {
	pid, running := s.pid()
	if !running {
		return fmt.Errorf("the %s node is not running: start it with `make node-up`", s.profile)
	}
	programs, err := tools.AllGo(ctx, "kubectl", "helm")
	if err != nil {
		return err
	}
	path := s.file("bin") + ":" + os.Getenv("PATH")
	for _, program := range programs {
		path = filepath.Dir(program) + ":" + path
	}
	cmd := exec.CommandContext(ctx, "nsenter", append([]string{"--net", "--target", strconv.Itoa(pid), "--"}, args...)...)
	cmd.Stdin = os.Stdin
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	cmd.Env = append(os.Environ(), "PATH="+path, "KUBECONFIG="+s.file("admin.conf"), "TESTNODE_DIR="+s.dir, "TESTNODE_PROFILE="+s.profile)
	return cmd.Run()
}

func (s *supervisor) ssh(ctx context.Context, args []string) error {
	return s.exec(ctx, append([]string{"ssh", "-F", s.file("ssh_config"), machine.Hostname}, args...))
}

func (s *supervisor) run(ctx context.Context, args []string) error {
	if err := s.up(ctx, attached); err != nil {
		return err
	}
	failure := s.exec(ctx, args)
	if err := s.down(ctx); err != nil {
		return err
	}
	return failure
}
