package snapshot

import (
	"bytes"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"time"
)

// tree is a file or directory in memory, and the fs.FS of what is below it. fstest.MapFS would search all its
// files to list one directory.
type tree struct {
	name string
	data []byte
	// children is nil for a file.
	children map[string]*tree
}

func newDir(name string) *tree { return &tree{name: name, children: map[string]*tree{}} }

func (t *tree) find(name string) (*tree, error) {
	if name == "." {
		return t, nil
	}
	for part := range strings.SplitSeq(name, "/") {
		if t = t.children[part]; t == nil {
			return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
		}
	}
	return t, nil
}

func (t *tree) ReadFile(name string) ([]byte, error) {
	found, err := t.find(name)
	if err != nil {
		return nil, err
	}
	return bytes.Clone(found.data), nil
}

func (t *tree) Open(name string) (fs.File, error) {
	if !fs.ValidPath(name) {
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrInvalid}
	}
	found, err := t.find(name)
	if err != nil {
		return nil, err
	}
	return openFile{Reader: bytes.NewReader(found.data), file: found}, nil
}

func (t *tree) ReadDir(name string) ([]fs.DirEntry, error) {
	dir, err := t.find(path.Clean("./" + name))
	if err != nil {
		return nil, err
	}
	entries := make([]fs.DirEntry, 0, len(dir.children))
	for _, child := range slices.Sorted(maps.Keys(dir.children)) {
		entries = append(entries, fs.FileInfoToDirEntry(dir.children[child]))
	}
	return entries, nil
}

func (t *tree) Name() string       { return t.name }
func (t *tree) Size() int64        { return int64(len(t.data)) }
func (t *tree) ModTime() time.Time { return time.Time{} }
func (t *tree) IsDir() bool        { return t.children != nil }
func (t *tree) Sys() any           { return nil }

func (t *tree) Mode() fs.FileMode {
	if t.IsDir() {
		return fs.ModeDir
	}
	return 0
}

type openFile struct {
	*bytes.Reader
	file *tree
}

func (f openFile) Stat() (fs.FileInfo, error) { return f.file, nil }
func (openFile) Close() error                 { return nil }
