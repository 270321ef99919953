package cgroup

import (
	"io/fs"
	"path"
)

// directory is one cgroup's files.
type directory interface {
	// read returns content that lasts until the next call.
	read(name string) ([]byte, error)
	has(name string) bool
	close()
}

type copiedDir struct {
	files fs.FS
	dir   string
}

func (d copiedDir) read(name string) ([]byte, error) {
	return fs.ReadFile(d.files, path.Join(d.dir, name))
}

func (d copiedDir) has(name string) bool {
	_, err := fs.Stat(d.files, path.Join(d.dir, name))
	return err == nil
}

func (copiedDir) close() {}
