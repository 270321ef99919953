//go:build !linux

package hierarchy

import (
	"errors"

	"github.com/kube-actuary/actuary/cgroup"
)

// Other systems have no cgroups, and read only copies.

func (h *Hierarchy) openDir(dir string) directory { return copiedDir{h.files, dir} }

func (h *Hierarchy) mountedUsage(dir string) (cgroup.Usage, error) { return h.copiedUsage(dir) }

type inotify struct{}

func newInotify() (*inotify, error)                     { return nil, errors.ErrUnsupported }
func (*inotify) close()                                 {}
func (*inotify) add(string) (watchID, error)            { return 0, errors.ErrUnsupported }
func (*inotify) remove(watchID)                         {}
func (*inotify) read([]byte, func(event)) (bool, error) { return false, errors.ErrUnsupported }
