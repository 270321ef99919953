package history

import (
	"math"
	"time"
	"unique"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
)

// entry is a report.Change in an eighth of the memory. Its texts are shared with all entries that have the same.
type entry struct {
	atMillis int64
	// from and to are the amounts, whose units are in the label.
	from, to  int64
	label     unique.Handle[label]
	container unique.Handle[string]
	writer    unique.Handle[report.Writer]
	// sinceSeconds is a Unix time, or 0 for none.
	sinceSeconds uint32
	// heldKi is what something else held in an OOM kill.
	heldKi uint32
}

// label is the part of a change that takes few different values.
type label struct {
	kind           report.ChangeKind
	field          report.Field
	stage          report.Stage
	reason         actuals.Reason
	severity       actuals.Severity
	imposedBy      report.Level
	processes      int64
	heldBy         string
	inSharedMemory bool
	// from and to have 0 in place of an amount.
	from, to                                       report.Value
	noResize, unwatched, limitWasLower, belowLimit bool
}

func pack(change report.Change) entry {
	e := entry{atMillis: change.At.UnixMilli(), container: unique.Make(change.Container), writer: unique.Make(change.Writer)}
	e.from = amountOf(change.From)
	e.to = amountOf(change.To)
	e.label = unique.Make(label{
		kind: change.Kind, field: change.Field, stage: change.Stage, reason: change.Reason, severity: change.Severity,
		imposedBy: change.ImposedBy, from: withAmount(change.From, 0), to: withAmount(change.To, 0),
		noResize: change.NoResize, unwatched: change.Unwatched, limitWasLower: change.LimitWasLower, belowLimit: change.BelowLimit,
		processes: change.Processes, heldBy: change.HeldBy, inSharedMemory: change.InSharedMemory,
	})
	e.heldKi = uint32(min(max(change.Held>>10, 0), math.MaxUint32))
	e.sinceSeconds = uint32(max(change.Since.Unix(), 0))
	return e
}

// unpack returns the change without its pod.
func (e *entry) unpack() report.Change {
	label := e.label.Value()
	change := report.Change{
		At: e.time(), Kind: label.kind, Container: e.container.Value(), Field: label.field, Stage: label.stage,
		From: withAmount(label.from, e.from), To: withAmount(label.to, e.to), Reason: label.reason, Severity: label.severity,
		NoResize: label.noResize, Unwatched: label.unwatched, Writer: e.writer.Value(), ImposedBy: label.imposedBy,
		LimitWasLower: label.limitWasLower, BelowLimit: label.belowLimit,
		Processes: label.processes, Held: actuals.Bytes(e.heldKi) << 10, HeldBy: label.heldBy, InSharedMemory: label.inSharedMemory,
	}
	if e.sinceSeconds != 0 {
		change.Since = time.Unix(int64(e.sinceSeconds), 0).UTC()
	}
	return change
}

func (e *entry) time() time.Time { return time.UnixMilli(e.atMillis).UTC() }

func (e *entry) isOfSameFinding(other *entry) bool {
	a := e.label.Value()
	b := other.label.Value()
	haveSameWeight := a.severity.Exceeds(actuals.Info) == b.severity.Exceeds(actuals.Info)
	return e.container == other.container && a.reason == b.reason && a.field == b.field && haveSameWeight
}

func amountOf(value report.Value) int64 {
	if cpu, isAmount := value.CPU.Get(); isAmount {
		return int64(cpu)
	}
	memory, _ := value.Memory.Get()
	return int64(memory)
}

// withAmount returns a value of the same unit. One that has no amount stays as it is.
func withAmount(value report.Value, amount int64) report.Value {
	if _, isAmount := value.CPU.Get(); isAmount {
		return report.Value{CPU: actuals.Of(actuals.Millicores(amount))}
	}
	if _, isAmount := value.Memory.Get(); isAmount {
		return report.Value{Memory: actuals.Of(actuals.Bytes(amount))}
	}
	return value
}
