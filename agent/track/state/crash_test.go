//go:build unix

package state_test

import (
	"bufio"
	"fmt"
	"log"
	"log/slog"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/track/state"
)

const podCount = 500

// TestMain is also the process that the tests kill or starve. That saves a large state again and again.
func TestMain(m *testing.M) {
	dir := os.Getenv("SAVE_IN")
	if dir == "" {
		m.Run()
		return
	}
	file := state.Open(dir, slog.New(slog.NewTextHandler(os.Stdout, nil)))
	for i := range podCount {
		file.Created[types.UID(fmt.Sprint("pod-", i))] = state.Creation{}
	}
	if os.Getenv("FULL") != "" {
		// As on a full disk, a write fails half way.
		if err := syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 1000, Max: 1000}); err != nil {
			log.Fatal(err)
		}
		file.Save(true)
		file.Flush()
		file.Save(true)
		file.Flush()
		return
	}
	file.Save(true)
	file.Flush()
	fmt.Println("saved")
	for {
		file.Save(true)
		file.Flush()
	}
}

func saver(t *testing.T, env ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), os.Args[0])
	cmd.Env = append([]string{"GORACE=atexit_sleep_ms=0"}, env...)
	return cmd
}

func TestAKillAtAnyMomentLeavesTheFileReadable(t *testing.T) {
	dir := t.TempDir()
	random := rand.New(rand.NewPCG(1, 0))
	for range 25 {
		cmd := saver(t, "SAVE_IN="+dir)
		out, _ := cmd.StdoutPipe()
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		line, _ := bufio.NewReader(out).ReadString('\n')
		time.Sleep(time.Duration(random.IntN(10_000)) * time.Microsecond)
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		if got, err := state.Read(dir); line != "saved\n" || err != nil || len(got.Created) != podCount {
			t.Fatalf("it said %q; read %d pods and %v", line, len(got.Created), err)
		}
	}
}

func TestAFullDiskKeepsTheOldFile(t *testing.T) {
	_, dir, _ := open(t, version1)
	out, err := saver(t, "SAVE_IN="+dir, "FULL=1").Output()
	if err != nil || strings.Count(string(out), "cannot write") != 1 {
		t.Errorf("it ended with %v, and logged %s", err, out)
	}
	entries, _ := os.ReadDir(dir)
	if got, err := state.Read(dir); err != nil || len(got.Created) != 1 || len(entries) != 1 {
		t.Errorf("read %+v and %v from %v", got, err, entries)
	}
}
