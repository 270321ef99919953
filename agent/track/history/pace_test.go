package history

import (
	"log/slog"
	"testing"
	"time"

	"github.com/kube-actuary/actuary/agent/report"
)

func TestAStormOfChangesIsWrittenAtABoundedRate(t *testing.T) {
	dir := t.TempDir()
	file := Open(dir, slog.New(slog.DiscardHandler))
	start := time.Now()
	const changes = 200
	written := 0
	for n := range changes {
		file.Add(report.Change{At: start, Kind: report.Restarted, UID: "noisy"})
		file.Save(start.Add(time.Duration(n)*100*time.Millisecond), nil)
		if !file.isUnsaved {
			written++
		}
	}
	file.Flush()
	read, err := Read(dir, start)
	if written < 50 || written > 70 || err != nil || len(read.Of("noisy")) != changes {
		t.Errorf("%d writes left %d changes, and %v", written, len(read.Of("noisy")), err)
	}
}
