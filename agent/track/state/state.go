// Package state keeps the little that the agent must remember across restarts, in one small file.
package state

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

	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
)

const (
	version  = 1
	fileName = "state.json"
)

// State is the content of the file.
type State struct {
	Version int `json:"version"`
	// Created has the size at creation of each pod on the node that a controller would create again.
	Created map[types.UID]Creation `json:"created"`
	// HoldSince is when the present cause for a hold began.
	HoldSince time.Time `json:"holdSince,omitzero"`
}

// Creation is a pod as it was created.
type Creation struct {
	Requests actuals.Amounts `json:"requests"`
	// Boosted says that a start-up booster had marked it. The mark goes when the boost does.
	Boosted bool `json:"boosted,omitempty"`
}

// Read returns the state in a directory, and changes nothing there. With an error it returns an empty state.
func Read(dir string) (State, error) {
	empty := State{Version: version, Created: map[types.UID]Creation{}}
	if dir == "" {
		return empty, nil
	}
	data, err := os.ReadFile(filepath.Join(dir, fileName))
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

// File is a State that is kept in a directory. It is not safe for concurrent use.
type File struct {
	State
	dir       string
	log       *slog.Logger
	savedHold time.Time
	failing   bool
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
	f := &File{State: state, dir: dir, log: log, savedHold: state.HoldSince}
	if dir != "" {
		RemoveAbandoned(filepath.Join(dir, fileName))
	}
	return f
}

// Save writes the state if Created or HoldSince has changed. Only the caller can cheaply tell the first.
// A failure is logged once, and tried again at the next call.
func (f *File) Save(createdChanged bool) {
	isSaved := !createdChanged && !f.failing && f.HoldSince.Equal(f.savedHold)
	if f.dir == "" || isSaved {
		return
	}
	f.savedHold = f.HoldSince
	err := Replace(filepath.Join(f.dir, fileName), func(out io.Writer) error { return json.NewEncoder(out).Encode(f.State) })
	if err != nil && !f.failing {
		f.log.Warn("cannot write the state file; creation sizes will not survive a restart", "error", err)
	}
	f.failing = err != nil
}
