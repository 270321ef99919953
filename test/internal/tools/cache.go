// Package tools builds and installs the programs that tests run, and keeps them outside the checkout.
package tools

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// CacheDir returns where tools, disk images and running test nodes are kept: $ACTUARY_CACHE, or actuary in the
// user's cache directory.
func CacheDir() (string, error) {
	if dir := os.Getenv("ACTUARY_CACHE"); dir != "" {
		return filepath.Abs(dir)
	}
	dir, err := os.UserCacheDir()
	return filepath.Join(dir, "actuary"), err
}

// Cached returns a directory that fill has made. It is made again only if name or recipe changes.
func Cached(name string, recipe []string, fill func(dir string) error) (string, error) {
	cache, err := CacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, fmt.Sprintf("%s-%.6x", name, sha256.Sum256([]byte(strings.Join(recipe, "\x00")))))
	unlock, err := lock(dir + ".lock")
	if err != nil {
		return "", err
	}
	defer unlock()
	if _, err := os.Stat(filepath.Join(dir, ".done")); !errors.Is(err, fs.ErrNotExist) {
		return dir, err
	}
	log.Printf("preparing %s (once; kept in %s)", name, cache)
	if err := errors.Join(os.RemoveAll(dir), os.MkdirAll(dir, 0o755)); err != nil {
		return "", err
	}
	if err := fill(dir); err != nil {
		return "", fmt.Errorf("preparing %s: %w", name, err)
	}
	return dir, os.WriteFile(filepath.Join(dir, ".done"), nil, 0o644)
}

// lock lets test packages that run side by side share one build.
func lock(path string) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return func() { _ = file.Close() }, nil
}

// Checkout returns the top of the source tree that the working directory is in.
func Checkout() (string, error) {
	dir, err := os.Getwd()
	for ; err == nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "test", "tools")); err == nil {
			return dir, nil
		}
	}
	return "", errors.Join(err, errors.New("run this from inside a checkout of Actuary"))
}
