package hierarchy

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io/fs"
	"slices"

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
	return openMounted(plain, unix.AT_FDCWD, h.mount+"/"+dir)
}

func (d *mountedDir) openChild(name string) directory {
	return openMounted(copiedDir{d.files, d.join(name)}, d.fd, name)
}

// openMounted opens the directory that plain reads, which has a name in the open directory parentFD.
func openMounted(plain copiedDir, parentFD int, name string) directory {
	fd, err := unix.Openat(parentFD, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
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

// children can be called once. It skips the 80 files of a cgroup, for each of which os.ReadDir would make an object.
func (d *mountedDir) children() ([]string, error) {
	// Where the fields of the kernel's linux_dirent64 start.
	const lengthAt, typeAt, nameAt = 16, 18, 19
	var names []string
	var buffer [8 << 10]byte
	for {
		n, err := unix.Getdents(d.fd, buffer[:])
		if err != nil {
			return d.copiedDir.children()
		}
		if n == 0 {
			slices.Sort(names)
			return names, nil
		}
		for entries := buffer[:n]; len(entries) > 0; {
			length := binary.NativeEndian.Uint16(entries[lengthAt:])
			entry := entries[:length]
			entries = entries[length:]
			if entry[typeAt] == unix.DT_UNKNOWN {
				return d.copiedDir.children()
			}
			name, _, _ := bytes.Cut(entry[nameAt:], []byte{0})
			if entry[typeAt] == unix.DT_DIR && string(name) != "." && string(name) != ".." {
				names = append(names, string(name))
			}
		}
	}
}
