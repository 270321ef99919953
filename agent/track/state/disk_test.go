package state_test

import (
	"errors"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/kube-actuary/actuary/agent/track/state"
)

func text(content string) state.Content {
	return func(out io.Writer) error {
		_, err := io.WriteString(out, content)
		return err
	}
}

func TestAWriteThatFailsHalfWayLeavesTheOldContentAndNothingElse(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "file")
	saver := state.NewSaver(path, slog.New(slog.DiscardHandler))
	saver.Offer(text("old"))
	saver.Wait()
	saver.Offer(func(out io.Writer) error { return errors.Join(text("half")(out), io.ErrShortWrite) })
	saver.Wait()
	got, readErr := os.ReadFile(path)
	files, listErr := os.ReadDir(dir)
	if err := errors.Join(readErr, listErr); err != nil || string(got) != "old" || len(files) != 1 || !saver.HasFailed() {
		t.Errorf("read %q, %v and %v", got, files, err)
	}
}

func TestAWriteThatHangsBlocksNobodyAndTheNewestContentFollowsIt(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	saver := state.NewSaver(path, slog.New(slog.DiscardHandler))
	started := make(chan struct{})
	release := make(chan struct{})
	saver.Offer(func(out io.Writer) error {
		close(started)
		<-release
		return text("slow")(out)
	})
	<-started
	saver.Offer(func(io.Writer) error {
		t.Error("content that was overtaken was written")
		return nil
	})
	saver.Offer(text("newest"))
	if saver.HasFailed() {
		t.Error("a slow write counts as failed")
	}
	close(release)
	saver.Wait()
	if got, err := os.ReadFile(path); string(got) != "newest" {
		t.Errorf("read %q and %v", got, err)
	}
}
