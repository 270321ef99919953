package hierarchy

import (
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"
)

// Copy is cgroup files in memory, for OpenFS. The zero Copy is an empty file, and Dir makes a directory of it.
type Copy struct {
	name, content string
	// entries is nil for a file.
	entries map[string]*Copy
}

// Dir returns the directory of a cgroup by its path, and makes it and those above it if need be.
func (c *Copy) Dir(group string) *Copy {
	for name := range strings.SplitSeq(group, "/") {
		if c.entries == nil {
			c.entries = map[string]*Copy{}
		}
		if name == "" {
			continue
		}
		if c.entries[name] == nil {
			c.entries[name] = &Copy{name: name, entries: map[string]*Copy{}}
		}
		c = c.entries[name]
	}
	return c
}

// Set adds a file to a directory.
func (c *Copy) Set(name, content string) { c.entries[name] = &Copy{name: name, content: content} }

func (c *Copy) find(name string) (*Copy, error) {
	if name == "." {
		return c, nil
	}
	for part := range strings.SplitSeq(name, "/") {
		if c = c.entries[part]; c == nil {
			return nil, fs.ErrNotExist
		}
	}
	return c, nil
}

// Open implements fs.FS.
func (c *Copy) Open(name string) (fs.File, error) {
	found, err := c.find(name)
	if err != nil {
		return nil, err
	}
	return openCopy{Reader: strings.NewReader(found.content), file: found}, nil
}

// ReadDir implements fs.ReadDirFS.
func (c *Copy) ReadDir(name string) ([]fs.DirEntry, error) {
	dir, err := c.find(name)
	if err != nil {
		return nil, err
	}
	entries := make([]fs.DirEntry, 0, len(dir.entries))
	for _, entry := range slices.Sorted(maps.Keys(dir.entries)) {
		entries = append(entries, fs.FileInfoToDirEntry(copyInfo{dir.entries[entry]}))
	}
	return entries, nil
}

type copyInfo struct{ file *Copy }

func (i copyInfo) Name() string     { return i.file.name }
func (i copyInfo) Size() int64      { return int64(len(i.file.content)) }
func (i copyInfo) IsDir() bool      { return i.file.entries != nil }
func (copyInfo) ModTime() time.Time { return time.Time{} }
func (copyInfo) Sys() any           { return nil }

func (i copyInfo) Mode() fs.FileMode {
	if i.IsDir() {
		return fs.ModeDir
	}
	return 0
}

type openCopy struct {
	*strings.Reader
	file *Copy
}

func (f openCopy) Stat() (fs.FileInfo, error) { return copyInfo{f.file}, nil }
func (openCopy) Close() error                 { return nil }
