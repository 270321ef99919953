package writes

import (
	"strconv"
	"testing"
	"time"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
)

func TestTheWriterOfARemovedCgroupsLimitIsKnown(t *testing.T) {
	now := time.Unix(1_800_000_000, 0)
	limit := target{"app.scope", report.MemoryLimit}
	byHandle := Write{At: now, Writer: report.Writer{Program: "squeezer"}}
	withFile := Write{At: now.Add(-time.Millisecond), Writer: byHandle.Writer, MemoryLimit: actuals.Of[actuals.Bytes](4096), target: limit}
	earlier := Write{At: now.Add(-time.Minute), Writer: report.Writer{Program: "runc"}, target: limit}

	write := func(l *Log) { l.addLimitWrite("app", byHandle) }
	remove := func(l *Log) { l.addRemoval("app", "app.scope") }
	removeOthers := func(l *Log) {
		for i := range maxWrites {
			l.addRemoval(handle(strconv.Itoa(i)), "other.scope")
		}
	}
	for name, c := range map[string]struct {
		events []func(*Log)
		want   Write
	}{
		"written and removed":        {[]func(*Log){write, remove}, byHandle},
		"the removal is heard first": {[]func(*Log){remove, write}, byHandle},
		"after an earlier write":     {[]func(*Log){func(l *Log) { l.add(earlier) }, write, remove}, byHandle},
		"also heard with its value":  {[]func(*Log){func(l *Log) { l.add(withFile) }, write, remove}, withFile},
		"only removed":               {[]func(*Log){remove}, Write{}},
		"another cgroup is removed":  {[]func(*Log){write, func(l *Log) { l.addRemoval("other", "other.scope") }}, Write{}},
		"long ago":                   {[]func(*Log){write, remove, removeOthers}, Write{}},
	} {
		t.Run(name, func(t *testing.T) {
			var log Log
			for _, event := range c.events {
				event(&log)
			}
			got, isKnown := log.Last("kubepods/pod/app.scope", report.MemoryLimit)
			if got != c.want || isKnown == c.want.At.IsZero() {
				t.Errorf("got %+v and %t, want %+v", got, isKnown, c.want)
			}
			if other, isKnown := log.Last("kubepods/pod/app.scope", report.CPULimit); isKnown {
				t.Errorf("it is taken for a write of the CPU limit: %+v", other)
			}
		})
	}
}
