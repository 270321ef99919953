//go:build !linux

package cgroup

import (
	"errors"
	"io/fs"
	"os"
)

// Other systems have no cgroups, and read only copies.

func openMount(root string) fs.FS { return os.DirFS(root) }

func (h *Hierarchy) mountedUsage(dir string) (Usage, error) { return h.copiedUsage(dir) }

type inotify struct{}

func newInotify() (*inotify, error)                     { return nil, errors.ErrUnsupported }
func (*inotify) close()                                 {}
func (*inotify) add(string) (watchID, error)            { return 0, errors.ErrUnsupported }
func (*inotify) remove(watchID)                         {}
func (*inotify) read([]byte, func(event)) (bool, error) { return false, errors.ErrUnsupported }
