package state

import (
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"
)

// This file has what every file in the state directory is written with.

// abandonedAfter is how old a temporary file must be to be no other agent's work in progress.
const abandonedAfter = time.Hour

// Saver replaces one file in the background, so that a slow disk delays no finding. The file has either its old content
// or the new, whenever the process or the machine dies. A Saver is safe for concurrent use.
type Saver struct {
	path string
	log  *slog.Logger

	mu sync.Mutex
	// next is the content that waits for its turn, or nil.
	next      Content
	isWriting bool
	hasFailed bool
	writer    sync.WaitGroup
}

// Content writes the bytes of a file. It is called in the background, so it must share nothing that changes.
type Content func(io.Writer) error

// NewSaver returns a Saver, and removes the temporary files of one that was killed.
func NewSaver(path string, log *slog.Logger) *Saver {
	temporaries, _ := filepath.Glob(filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+"*"))
	for _, temporary := range temporaries {
		if info, err := os.Stat(temporary); err == nil && time.Since(info.ModTime()) > abandonedAfter {
			_ = os.Remove(temporary)
		}
	}
	return &Saver{path: path, log: log}
}

// Offer has the content written, unless newer content comes before its turn. It does not block.
func (s *Saver) Offer(content Content) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.next = content
	if !s.isWriting {
		s.isWriting = true
		s.writer.Go(s.writeAll)
	}
}

func (s *Saver) writeAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.next != nil {
		content := s.next
		s.next = nil

		s.mu.Unlock()
		err := replace(s.path, content)
		s.mu.Lock()

		if err != nil && !s.hasFailed {
			s.log.Warn("cannot write a file; its latest changes will not survive a restart", "file", s.path, "error", err)
		}
		s.hasFailed = err != nil
	}
	s.isWriting = false
}

// HasFailed reports whether the last write failed, and none is under way.
func (s *Saver) HasFailed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.hasFailed && !s.isWriting
}

// Wait returns when all that was offered has been written, or has failed.
func (s *Saver) Wait() { s.writer.Wait() }

// SetAside renames a file that cannot be used, so that it is neither lost nor in the way.
func SetAside(path string) error { return os.Rename(path, path+".damaged") }
