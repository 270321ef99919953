package history

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/track/state"
)

const (
	version  = 1
	fileName = state.HistoryFileName

	// maxFileSize is far above what the bounds in room.go allow.
	maxFileSize = 16 << 20

	// Each write replaces the whole file. Writes are made at once until they are burstChanges ahead of changesPerSecond,
	// and so a full file is written about once a minute at worst. A write counts for at least leastWriteChanges.
	changesPerSecond  = 125
	burstChanges      = 64_000
	leastWriteChanges = 1000

	// Nothing expires until the clock has run for trustClockAfter with no jump, so a clock that is wrong for a while loses
	// nothing. Save is called every 5 minutes at least, so a step of more than longestStep is a jump.
	trustClockAfter = time.Hour
	longestStep     = 15 * time.Minute
)

// header is the file's first line. Each line after it is a report.PodHistory.
type header struct {
	Version int `json:"version"`
	// Pods counts those lines.
	Pods int `json:"pods"`
}

// Read returns the history in a directory as it stands at a time, and changes nothing there.
// With an error, or with no directory, it returns an empty one.
func Read(dir string, now time.Time) (*History, error) {
	h, err := load(dir)
	h.Expire(now)
	return h, err
}

func load(dir string) (*History, error) {
	if dir == "" {
		return &History{}, nil
	}
	path := filepath.Join(dir, fileName)
	file, err := state.OpenFile(path)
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

// content copies the timelines, which is quick, and leaves the encoding to the background.
func (h *History) content() state.Content {
	timelines := make([]timeline, 0, len(h.pods))
	for _, t := range h.sorted() {
		timelines = append(timelines, *t)
	}
	return func(out io.Writer) error {
		lines := json.NewEncoder(out)
		if err := lines.Encode(header{Version: version, Pods: len(timelines)}); err != nil {
			return err
		}
		var buffer []report.Change
		for _, t := range timelines {
			line := t.released(buffer[:0])
			if err := lines.Encode(&line); err != nil {
				return err
			}
			buffer = line.Changes
		}
		return nil
	}
}

// File is a History that is kept within its bounds, and in a directory. It is not safe for concurrent use.
type File struct {
	*History
	// saver is nil if it is kept only in memory.
	saver *state.Saver
	// lastTurn is the time of the last Save, and steadySince that of the first since the clock jumped.
	lastTurn, steadySince time.Time
	// paidUntil is when the writes so far would be done at changesPerSecond.
	paidUntil time.Time
}

// Open loads the history in a directory, or keeps it only in memory if dir is "". A file that cannot be used is
// set aside, as it is no reason not to start.
func Open(dir string, log *slog.Logger) *File {
	h, err := load(dir)
	if dir == "" {
		return &File{History: h}
	}
	path := filepath.Join(dir, fileName)
	if err != nil {
		log.Warn("setting aside the history file; the history starts anew", "error", errors.Join(err, state.SetAside(path)))
	}
	return &File{History: h, saver: state.NewSaver(path, log)}
}

// Save forgets what has expired or has no room, for which it needs the node's pods. It has the file written in the
// background if a change has been added, unless too much was written lately.
func (f *File) Save(now time.Time, pods []*observation.PodLayers) {
	if f.trustsClock(now) {
		f.Expire(now)
	}
	if f.isOverfull() {
		f.makeRoom(runningAmong(pods))
	}
	owed := max(f.paidUntil.Sub(now), 0)
	if f.needsWrite() && owed <= timeToWrite(burstChanges) {
		f.paidUntil = now.Add(owed + timeToWrite(max(f.changes, leastWriteChanges)))
		f.write()
	}
}

func (f *File) trustsClock(now time.Time) bool {
	// Round takes off the monotonic reading, which would hide a jump.
	now = now.Round(0)
	if now.Sub(f.lastTurn).Abs() > longestStep {
		f.steadySince = now
		f.paidUntil = time.Time{}
	}
	f.lastTurn = now
	return now.Sub(f.steadySince) >= trustClockAfter
}

func runningAmong(pods []*observation.PodLayers) map[types.UID]bool {
	running := map[types.UID]bool{}
	for _, pod := range pods {
		mayRun := pod.Object != nil && pod.Object.Status.Phase != corev1.PodSucceeded && pod.Object.Status.Phase != corev1.PodFailed
		running[pod.Ref().UID] = mayRun || pod.HasProcesses()
	}
	return running
}

func timeToWrite(changes int) time.Duration {
	return time.Duration(changes) * time.Second / changesPerSecond
}

func (f *File) needsWrite() bool { return f.saver != nil && (f.isUnsaved || f.saver.HasFailed()) }

func (f *File) write() {
	f.isUnsaved = false
	f.saver.Offer(f.content())
}

// Flush writes what is not yet in the file, and waits for that.
func (f *File) Flush() {
	if f.needsWrite() {
		f.write()
	}
	if f.saver != nil {
		f.saver.Wait()
	}
}
