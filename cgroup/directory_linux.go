package cgroup

import (
	"errors"
	"io/fs"

	"golang.org/x/sys/unix"
)

// mountedDir reads a file with three system calls, and walks the path once for all of them. os.ReadFile makes
// ten, as the kernel offers to poll a cgroup file.
type mountedDir struct {
	// copiedDir serves for all that is unusual, so that errors and large files need no second way.
	copiedDir
	fd     int
	buffer [128]byte
}

func (h *Hierarchy) openDir(dir string) directory {
	plain := copiedDir{h.files, dir}
	if h.mount == "" || !fs.ValidPath(dir) {
		return plain
	}
	fd, err := unix.Open(h.mount+"/"+dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return plain
	}
	return &mountedDir{copiedDir: plain, fd: fd}
}

func (d *mountedDir) close() { _ = unix.Close(d.fd) }

func (d *mountedDir) read(name string) ([]byte, error) {
	fd, err := unix.Openat(d.fd, name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if errors.Is(err, unix.ENOENT) {
		return nil, err
	}
	if err == nil {
		n, readErr := unix.Read(fd, d.buffer[:])
		if _ = unix.Close(fd); readErr == nil && n < len(d.buffer) {
			return d.buffer[:n], nil
		}
	}
	return d.copiedDir.read(name)
}

func (d *mountedDir) has(name string) bool {
	return unix.Faccessat(d.fd, name, unix.F_OK, 0) == nil
}

func (d *mountedDir) mayHaveChildren() bool {
	// A directory has two links, and one more for each directory in it.
	const linksWithNoChildren = 2
	var status unix.Stat_t
	return unix.Fstat(d.fd, &status) != nil || status.Nlink != linksWithNoChildren
}
