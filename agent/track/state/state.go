// Package state keeps the little that the agent must remember across restarts, in one small file.
package state

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"maps"
	"path/filepath"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
)

const (
	version  = 1
	fileName = "state.json"
	// HistoryFileName is the other file in the directory. Package history has its format.
	HistoryFileName = "history.jsonl"
)

// State is the content of the file.
type State struct {
	Version int `json:"version"`
	// Created has the size at creation of each pod on the node that a controller would create again.
	Created map[types.UID]Creation `json:"created"`
	// HoldSince is when the present hold began.
	HoldSince time.Time `json:"holdSince,omitzero"`
	// Causes has when each pod became a cause for a hold. In a file that lacks it, HoldSince stands for them all.
	Causes map[types.UID]time.Time `json:"causes,omitempty"`
}

// Creation is a pod as it was created.
type Creation struct {
	Requests actuals.Amounts `json:"requests"`
	// Boosted says that a start-up booster had marked it. The mark goes when the boost does.
	Boosted bool `json:"boosted,omitempty"`
	// UnboostedCPU is its request when the boost had ended, or zero.
	UnboostedCPU actuals.Millicores `json:"unboostedCPU,omitzero"`
	// IsPartial says that Requests was worked out later, and may be too low.
	IsPartial bool `json:"partial,omitempty"`
}

// Read returns the state in a directory, and changes nothing there. With an error it returns an empty state.
func Read(dir string) (State, error) {
	empty := State{Version: version, Created: map[types.UID]Creation{}}
	if dir == "" {
		return empty, nil
	}
	data, err := readFile(filepath.Join(dir, fileName))
	if errors.Is(err, fs.ErrNotExist) {
		return empty, nil
	}
	var state State
	if err == nil {
		err = json.Unmarshal(data, &state)
	}
	switch {
	case state.Version != version && (err == nil || state.Version > 0):
		return empty, fmt.Errorf("version %d is unknown; this release reads version %d", state.Version, version)
	case err != nil:
		return empty, err
	case state.Created == nil:
		state.Created = empty.Created
	}
	return state, nil
}

func readFile(path string) ([]byte, error) {
	file, err := OpenFile(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}

// File is a State that is kept in a directory. It is not safe for concurrent use.
type File struct {
	State
	// saver is nil if it is kept only in memory.
	saver       *Saver
	savedHold   time.Time
	savedCauses map[types.UID]time.Time
}

// InMemory returns a File that starts from a state, and is never written.
func InMemory(state State) *File {
	if state.Created == nil {
		state.Created = map[types.UID]Creation{}
	}
	return &File{State: state}
}

// Open loads the state in a directory, or keeps it only in memory if dir is "". A file that cannot be used is
// set aside: it costs only the creation sizes, which is no reason not to start.
func Open(dir string, log *slog.Logger) *File {
	state, err := Read(dir)
	if err != nil {
		path := filepath.Join(dir, fileName)
		log.Warn("setting aside the state file; the creation sizes of resized pods are now unknown",
			"file", path, "error", errors.Join(err, SetAside(path)))
	}
	f := &File{State: state, savedHold: state.HoldSince, savedCauses: maps.Clone(state.Causes)}
	if dir != "" {
		f.saver = NewSaver(filepath.Join(dir, fileName), log)
	}
	return f
}

// Save has the state written in the background, if it has changed. Only the caller can cheaply tell
// whether Created has. A write that has failed is tried again at the next call.
func (f *File) Save(createdChanged bool) {
	if f.saver == nil {
		return
	}
	holdChanged := !f.HoldSince.Equal(f.savedHold) || !maps.EqualFunc(f.Causes, f.savedCauses, time.Time.Equal)
	if createdChanged || holdChanged || f.saver.HasFailed() {
		f.savedCauses = maps.Clone(f.Causes)
		f.savedHold = f.HoldSince
		copied := f.State
		copied.Causes = f.savedCauses
		copied.Created = maps.Clone(f.Created)
		f.saver.Offer(func(out io.Writer) error { return json.NewEncoder(out).Encode(copied) })
	}
}

// Flush waits until what was saved is in the file.
func (f *File) Flush() {
	if f.saver != nil {
		f.saver.Wait()
	}
}
