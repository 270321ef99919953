//go:build !windows

package state

import (
	"bufio"
	"errors"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// replace streams the content, as a full history in one buffer would be the peak of the agent's memory.
func replace(path string, content Content) (err error) {
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithPermissions(0o640), renameio.WithExistingPermissions())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Cleanup()) }()
	out := bufio.NewWriterSize(file, 32<<10)
	if err := errors.Join(content(out), out.Flush()); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
}
