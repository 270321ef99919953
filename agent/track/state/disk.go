package state

import (
	"bufio"
	"errors"
	"io"
	"os"
	"path/filepath"
	"time"
)

// This file has what every file in the state directory is written with.

// abandonedAfter is how old a temporary file must be to be no other agent's work in progress.
const abandonedAfter = time.Hour

// Replace leaves either the old content at path or the new, whenever the process or the machine dies.
func Replace(path string, write func(io.Writer) error) error {
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".tmp")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	buffered := bufio.NewWriter(file)
	err = write(buffered)
	if err == nil {
		err = buffered.Flush()
	}
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

// SetAside renames a file that cannot be used, so that it is neither lost nor in the way.
func SetAside(path string) error { return os.Rename(path, path+".damaged") }

// RemoveAbandoned removes what Replace left beside path when it was killed.
func RemoveAbandoned(path string) {
	temporaries, _ := filepath.Glob(path + ".tmp*")
	for _, temporary := range temporaries {
		if info, err := os.Stat(temporary); err == nil && time.Since(info.ModTime()) > abandonedAfter {
			_ = os.Remove(temporary)
		}
	}
}
