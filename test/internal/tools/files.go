package tools

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/kube-actuary/actuary/test/internal/process"
)

// WriteFiles writes files under root, by their path from there. One that starts with #! is made executable.
func WriteFiles(root string, files map[string]string) error {
	for name, content := range files {
		path := filepath.Join(root, name)
		mode := os.FileMode(0o644)
		if strings.HasPrefix(content, "#!") {
			mode = 0o755
		}
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		// What is there may be a hard link into the cache, which must not change with it.
		_ = os.Remove(path)
		if err := os.WriteFile(path, []byte(content), mode); err != nil {
			return err
		}
	}
	return nil
}

// CopyPrograms copies programs into a directory, under their names.
func CopyPrograms(ctx context.Context, dir string, programs Paths) error {
	for name, path := range programs {
		if err := process.Run(ctx, "install", "-D", path, filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return nil
}
