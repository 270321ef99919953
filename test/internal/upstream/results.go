package upstream

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/kube-actuary/actuary/agent/actuals"
)

// Alarm is a finding above info, as the agent logs it.
type Alarm struct {
	Reason    actuals.Reason   `json:"reason"`
	Severity  actuals.Severity `json:"severity"`
	Namespace string           `json:"namespace"`
	Pod       string           `json:"pod"`
	Message   string           `json:"msg"`
}

// result is what came of a spec's last run.
type result struct {
	Spec Spec `json:"spec"`
	// State is empty until the spec has ended.
	State  State   `json:"state,omitempty"`
	Alarms []Alarm `json:"alarms,omitempty"`
}

func (r result) hasFalseAlarm() bool {
	return slices.ContainsFunc(r.Alarms, func(alarm Alarm) bool { return !r.Spec.Causes(alarm.Reason) })
}

// Results has a file for each spec that was started, so that a run which is cut short loses only the specs
// that were under way. It is safe for concurrent use.
type Results struct {
	dir   string
	specs []Spec

	mu     sync.Mutex
	bySpec map[Spec]result
}

// OpenResults reads what earlier runs of these specs left in a directory, which need not exist.
func OpenResults(dir string, specs []Spec) (*Results, error) {
	r := &Results{dir: dir, specs: specs, bySpec: map[Spec]result{}}
	for _, spec := range specs {
		text, err := os.ReadFile(r.file(spec))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, err
		}
		var last result
		if err := json.Unmarshal(text, &last); err != nil {
			return nil, fmt.Errorf("%s: %w; delete it to run that spec again", r.file(spec), err)
		}
		r.bySpec[spec] = last
	}
	return r, os.MkdirAll(dir, 0o755)
}

func (r *Results) file(spec Spec) string { return filepath.Join(r.dir, spec.Namespace()+".json") }

// Start forgets a spec's last run.
func (r *Results) Start(spec Spec) error {
	return r.update(spec, func(last *result) { *last = result{} })
}

// End records a spec's state.
func (r *Results) End(spec Spec, state State) error {
	return r.update(spec, func(last *result) { last.State = state })
}

// AddAlarm records an alarm for the spec in whose namespace it is, which may have ended. It reports whether a spec
// caused the alarm on purpose.
func (r *Results) AddAlarm(alarm Alarm) (onPurpose bool, err error) {
	for _, spec := range r.specs {
		if spec.Namespace() == alarm.Namespace {
			return spec.Causes(alarm.Reason), r.update(spec, func(last *result) { last.Alarms = append(last.Alarms, alarm) })
		}
	}
	return false, nil
}

func (r *Results) update(spec Spec, change func(*result)) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	last := r.bySpec[spec]
	change(&last)
	last.Spec = spec
	r.bySpec[spec] = last
	text, err := json.Marshal(last)
	if err != nil {
		return err
	}
	return os.WriteFile(r.file(spec), text, 0o644)
}

// Summary sorts the specs by what came of them.
type Summary struct {
	// Quiet passed, with no false alarm.
	Quiet   []Spec
	Skipped []Spec
	// FalseAlarm had one, whatever their state.
	FalseAlarm []Spec
	// Failed did so by Kubernetes' own checks.
	Failed []Spec
	NotRun []Spec
}

// Summary returns the results of this run and earlier ones.
func (r *Results) Summary() Summary {
	r.mu.Lock()
	defer r.mu.Unlock()
	var s Summary
	for _, spec := range r.specs {
		switch last := r.bySpec[spec]; {
		case last.hasFalseAlarm():
			s.FalseAlarm = append(s.FalseAlarm, spec)
		case last.State == "":
			s.NotRun = append(s.NotRun, spec)
		case last.State == Passed:
			s.Quiet = append(s.Quiet, spec)
		case last.State == Skipped:
			s.Skipped = append(s.Skipped, spec)
		default:
			s.Failed = append(s.Failed, spec)
		}
	}
	return s
}

// Pending returns the specs to run next. Those that failed come last, so that they cannot fill every shard.
func (s Summary) Pending() []Spec { return slices.Concat(s.FalseAlarm, s.NotRun, s.Failed) }

func (s Summary) String() string {
	return fmt.Sprintf("%d passed with no false alarm, %d had a false alarm, %d failed their own checks, %d skipped themselves, %d have not run",
		len(s.Quiet), len(s.FalseAlarm), len(s.Failed), len(s.Skipped), len(s.NotRun))
}
