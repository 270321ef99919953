// Package process runs the programs that tests need, and makes sure that none outlives them.
package process

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/kube-actuary/actuary/test/internal/wait"
)

// Output runs a command to its end. The error of one that fails has what it printed.
func Output(cmd *exec.Cmd) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	if err := cmd.Run(); err != nil {
		return stdout.String(), fmt.Errorf("%.300s: %w: %s", strings.Join(cmd.Args, " "), err, tail(stdout.String()+stderr.String()))
	}
	return stdout.String(), nil
}

// Run runs a command for its effect.
func Run(ctx context.Context, name string, args ...string) error {
	_, err := Output(exec.CommandContext(ctx, name, args...))
	return err
}

// Pipe runs a command with the given standard input, which may be nil.
func Pipe(ctx context.Context, stdin io.Reader, name string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Stdin = stdin
	return Output(cmd)
}

// Quote makes text one word of a shell command.
func Quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

func tail(text string) string {
	const keep = 3000
	return strings.TrimSpace(text[max(len(text)-keep, 0):])
}

// Daemon is a program that runs in the background.
type Daemon struct {
	cmd  *exec.Cmd
	log  string
	done chan struct{}
}

// Start starts a command with its output appended to the file log.
func Start(cmd *exec.Cmd, log string) (*Daemon, error) {
	file, err := os.OpenFile(log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	cmd.Stdout = file
	cmd.Stderr = file
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	daemon := &Daemon{cmd: cmd, log: log, done: make(chan struct{})}
	go func() {
		_ = cmd.Wait()
		close(daemon.done)
	}()
	return daemon, nil
}

// PID returns the process's ID.
func (d *Daemon) PID() ID { return ID(d.cmd.Process.Pid) }

// Log returns all that the program has printed.
func (d *Daemon) Log() string {
	text, _ := os.ReadFile(d.log)
	return string(text)
}

// Alive returns nil while the program runs, and afterwards an error that ends a wait.
func (d *Daemon) Alive() error {
	select {
	case <-d.done:
		return fmt.Errorf("%w: %s ended (%s): %s", wait.ErrHopeless, filepath.Base(d.cmd.Path), d.cmd.ProcessState, tail(d.Log()))
	default:
		return nil
	}
}

// Signal sends a signal, waits for the program to end, and returns its exit status.
func (d *Daemon) Signal(signal syscall.Signal) int {
	_ = d.cmd.Process.Signal(signal)
	<-d.done
	return d.cmd.ProcessState.ExitCode()
}

// Stop kills the program.
func (d *Daemon) Stop() { d.Signal(syscall.SIGKILL) }
