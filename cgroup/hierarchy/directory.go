package hierarchy

import (
	"fmt"
	"io/fs"
	"path"
	"strings"
)

// directory is one cgroup's files.
type directory interface {
	// read returns content that lasts until the next call.
	read(name string) ([]byte, error)
	has(name string) bool
	// mayHaveChildren is a cheap test that spares listing a cgroup with none.
	mayHaveChildren() bool
	// children returns the names of the cgroups in this one, in order.
	children() ([]string, error)
	openChild(name string) directory
	close()
}

type copiedDir struct {
	files fs.FS
	dir   string
}

// join is path.Join for a dir that is already clean.
func (d copiedDir) join(name string) string { return strings.TrimPrefix(d.dir+"/"+name, "./") }

func (d copiedDir) read(name string) ([]byte, error) {
	return fs.ReadFile(d.files, d.join(name))
}

func (d copiedDir) has(name string) bool {
	_, err := fs.Stat(d.files, d.join(name))
	return err == nil
}

func (copiedDir) mayHaveChildren() bool { return true }

func (d copiedDir) children() ([]string, error) {
	entries, err := fs.ReadDir(d.files, d.dir)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path.Join("/", d.dir), withoutPath(err))
	}
	var names []string
	for _, entry := range entries {
		if entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	return names, nil
}

func (d copiedDir) openChild(name string) directory { return copiedDir{d.files, d.join(name)} }

func (copiedDir) close() {}
