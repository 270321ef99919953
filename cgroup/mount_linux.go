package cgroup

import (
	"errors"
	"io/fs"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// mountFS reads a file with three system calls. os.ReadFile makes ten, as the kernel offers to poll a cgroup file.
type mountFS struct {
	fs.FS
	root string
}

func openMount(root string) fs.FS { return mountFS{FS: os.DirFS(root), root: root} }

func (m mountFS) Stat(name string) (fs.FileInfo, error) { return fs.Stat(m.FS, name) }

func (m mountFS) ReadDir(name string) ([]fs.DirEntry, error) { return fs.ReadDir(m.FS, name) }

func (m mountFS) ReadFile(name string) ([]byte, error) {
	if !fs.ValidPath(name) {
		return nil, fs.ErrInvalid
	}
	var buffer [128]byte
	n := 0
	fd, err := unix.Open(m.root+"/"+name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		n, err = unix.Read(fd, buffer[:])
		_ = unix.Close(fd)
	}
	switch {
	case errors.Is(err, unix.EINTR), n == len(buffer):
		return fs.ReadFile(m.FS, name)
	case err != nil:
		return nil, &fs.PathError{Op: "read", Path: name, Err: err}
	default:
		return slices.Clone(buffer[:n]), nil
	}
}
