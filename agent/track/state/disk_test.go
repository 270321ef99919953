package state_test

import (
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/kube-actuary/actuary/agent/track/state"
)

func TestAWriteThatHangsBlocksNobodyAndTheNewestContentFollowsIt(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	saver := state.NewSaver(path, slog.New(slog.DiscardHandler))
	started := make(chan struct{})
	release := make(chan struct{})
	saver.Offer(func() ([]byte, error) {
		close(started)
		<-release
		return []byte("slow"), nil
	})
	<-started
	saver.Offer(func() ([]byte, error) {
		t.Error("content that was overtaken was written")
		return nil, nil
	})
	saver.Offer(func() ([]byte, error) { return []byte("newest"), nil })
	if saver.HasFailed() {
		t.Error("a slow write counts as failed")
	}
	close(release)
	saver.Wait()
	if got, err := os.ReadFile(path); string(got) != "newest" {
		t.Errorf("read %q and %v", got, err)
	}
}
