package history

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/track/state"
)

const (
	version  = 1
	fileName = "history.jsonl"

	// Each write replaces the whole file. Writes are made at once until they are burstBytes ahead of bytesPerSecond,
	// and so a full file is written about once a minute at worst. A write counts for at least leastWriteBytes.
	bytesPerSecond  = 16 << 10
	burstBytes      = 8 << 20
	leastWriteBytes = 128 << 10
)

// header is the file's first line. Each line after it is a report.PodHistory, so the file is never in memory as a whole.
type header struct {
	Version int `json:"version"`
	// Pods counts those lines.
	Pods int `json:"pods"`
}

// Read returns the history in a directory as it stands at a time, and changes nothing there.
// With an error, or with no directory, it returns an empty one.
func Read(dir string, now time.Time) (*History, error) {
	if dir == "" {
		return &History{}, nil
	}
	path := filepath.Join(dir, fileName)
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return &History{}, nil
	}
	if err != nil {
		return &History{}, err
	}
	defer file.Close()
	h, err := decode(io.LimitReader(file, maxFileSize))
	if err != nil {
		return &History{}, fmt.Errorf("%s: %w", path, err)
	}
	h.Expire(now)
	return h, nil
}

func decode(in io.Reader) (*History, error) {
	lines := json.NewDecoder(in)
	var head header
	err := lines.Decode(&head)
	// Another version's fields need not parse as this one's.
	if head.Version != version && (err == nil || head.Version > 0) {
		return nil, fmt.Errorf("version %d is unknown; this release reads version %d", head.Version, version)
	}
	if err != nil {
		return nil, fmt.Errorf("line 1: %w", err)
	}
	h := &History{}
	for i := range head.Pods {
		var pod report.PodHistory
		if err := lines.Decode(&pod); err != nil {
			return nil, fmt.Errorf("pod %d of %d: %w", i+1, head.Pods, err)
		}
		h.restore(pod)
	}
	return h, nil
}

func (h *History) encode(out io.Writer) error {
	lines := json.NewEncoder(out)
	if err := lines.Encode(header{Version: version, Pods: len(h.pods)}); err != nil {
		return err
	}
	for _, t := range h.sorted() {
		if err := lines.Encode(t.released()); err != nil {
			return err
		}
	}
	return nil
}

// File is a History that is kept in a directory. It is not safe for concurrent use.
type File struct {
	*History
	// path is empty if it is kept only in memory.
	path string
	log  *slog.Logger
	// paidUntil is when the writes so far would be done at bytesPerSecond.
	paidUntil time.Time
	isFailing bool
}

// Open loads the history in a directory, or keeps it only in memory if dir is "". A file that cannot be used is
// set aside, as it is no reason not to start.
func Open(dir string, now time.Time, log *slog.Logger) *File {
	h, err := Read(dir, now)
	f := &File{History: h, log: log}
	if dir == "" {
		return f
	}
	f.path = filepath.Join(dir, fileName)
	if err != nil {
		log.Warn("setting aside the history file; the history starts anew", "error", errors.Join(err, state.SetAside(f.path)))
	}
	state.RemoveAbandoned(f.path)
	return f
}

// Save forgets what has expired. It writes the file if a change has been added, unless too much was written lately.
func (f *File) Save(now time.Time) {
	f.Expire(now)
	owed := max(f.paidUntil.Sub(now), 0)
	if !f.isUnsaved || owed > timeToWrite(burstBytes) {
		return
	}
	f.paidUntil = now.Add(owed + timeToWrite(max(f.size, leastWriteBytes)))
	f.Flush()
}

func timeToWrite(bytes int) time.Duration { return time.Duration(bytes) * time.Second / bytesPerSecond }

// Flush writes the file now, if a change has been added. A failure is logged once, and the next call tries again.
func (f *File) Flush() {
	if f.path == "" || !f.isUnsaved {
		return
	}
	err := state.Replace(f.path, f.encode)
	if err != nil && !f.isFailing {
		f.log.Warn("cannot write the history file; explain will lack the latest changes", "error", err)
	}
	f.isFailing = err != nil
	f.isUnsaved = err != nil
}
