package hierarchy

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// inotify is an instance of the kernel's API of that name.
type inotify struct {
	fd int
	// file is fd, for reads that Close can interrupt.
	file *os.File
}

func newInotify() (*inotify, error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if errors.Is(err, unix.EMFILE) {
		return nil, errors.New("no inotify instance is free: raise the sysctl fs.inotify.max_user_instances")
	}
	if err != nil {
		return nil, fmt.Errorf("starting inotify: %w", err)
	}
	return &inotify{fd: fd, file: os.NewFile(uintptr(fd), "inotify")}, nil
}

func (i *inotify) close() { _ = i.file.Close() }

// add watches a directory. One that is already watched keeps its ID.
func (i *inotify) add(dir string) (watchID, error) {
	id, err := unix.InotifyAddWatch(i.fd, dir, unix.IN_MODIFY|unix.IN_CREATE|unix.IN_DELETE|unix.IN_ONLYDIR)
	if errors.Is(err, unix.ENOSPC) {
		return 0, errors.New("no inotify watch is free: raise the sysctl fs.inotify.max_user_watches")
	}
	if err != nil {
		return 0, fmt.Errorf("watching %s: %w", dir, err)
	}
	return watchID(id), nil
}

func (i *inotify) remove(id watchID) { _, _ = unix.InotifyRmWatch(i.fd, uint32(id)) }

// read waits for events, and gives handle as many as fit the buffer. It reports whether more may be waiting.
func (i *inotify) read(buffer []byte, handle func(event)) (more bool, err error) {
	n, err := i.file.Read(buffer)
	for rest := buffer[:n]; len(rest) >= unix.SizeofInotifyEvent; {
		id := binary.NativeEndian.Uint32(rest)
		mask := binary.NativeEndian.Uint32(rest[4:])
		length := binary.NativeEndian.Uint32(rest[12:])
		name := rest[unix.SizeofInotifyEvent:][:length]
		handle(event{id: watchID(id), name: string(bytes.TrimRight(name, "\x00")), isDir: mask&unix.IN_ISDIR != 0, overflow: mask&unix.IN_Q_OVERFLOW != 0})
		rest = rest[unix.SizeofInotifyEvent+length:]
	}
	return n > len(buffer)-unix.SizeofInotifyEvent-unix.NAME_MAX-1, err
}
