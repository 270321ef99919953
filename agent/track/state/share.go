package state

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
)

// sharedSuffix marks the second name that Share gives to a file.
const sharedSuffix = ".shared"

// ownFile matches what any release keeps in the directory, with its temporary and damaged files.
var ownFile = regexp.MustCompile(`^\.?(state\.json|history\.jsonl)|^lost\+found$`)

// Share opens a directory of root's, and the files that root wrote there, to the group of this process. The caller needs no
// capability, as it owns them. Root keeps all its rights, so an agent that runs as root can take over again.
func Share(dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	entries, err := fs.ReadDir(root.FS(), ".")
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if !ownFile.MatchString(entry.Name()) {
			return fmt.Errorf("it also holds %q, so it is left as it is: give the agent a directory of its own", entry.Name())
		}
	}
	if err := errors.Join(root.Chown(".", -1, os.Getegid()), root.Chmod(".", 0o770)); err != nil {
		return err
	}
	for _, entry := range entries {
		isKept := entry.Name() == fileName || entry.Name() == HistoryFileName
		if isKept && entry.Type().IsRegular() {
			err = errors.Join(err, shareFile(root, entry.Name()))
		}
	}
	return err
}

// shareFile relies on the directory to keep other users out. The mode outlives each replacement of the file.
func shareFile(root *os.Root, name string) error {
	_ = root.Remove(name + sharedSuffix)
	err := root.Chmod(name, 0o644)
	if errors.Is(err, fs.ErrPermission) {
		// The agent has replaced it since, and owns it.
		return nil
	}
	if err != nil {
		return err
	}
	return root.Link(name, name+sharedSuffix)
}

// OpenFile opens a file in the state directory. In a rollout with a surge, an old agent that runs as root can replace it
// with a private one after Share. The file is then read as Share found it.
func OpenFile(path string) (*os.File, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrPermission) {
		if shared, sharedErr := os.Open(path + sharedSuffix); sharedErr == nil {
			return shared, nil
		}
	}
	return file, err
}
