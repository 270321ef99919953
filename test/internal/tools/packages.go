package tools

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kube-actuary/actuary/test/internal/process"
)

// Debian installs the packages whose file is missing. A file is an absolute path, or a program on the PATH.
func Debian(ctx context.Context, packages map[string]string) error {
	var missing []string
	for file, name := range packages {
		_, notFile := os.Stat(file)
		_, notProgram := exec.LookPath(file)
		if (notFile != nil || !filepath.IsAbs(file)) && notProgram != nil && !slices.Contains(missing, name) {
			missing = append(missing, name)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	slices.Sort(missing)
	if _, err := exec.LookPath("apt-get"); err != nil || os.Geteuid() != 0 {
		return fmt.Errorf("install these Debian packages or their equivalents, or run as root: %s", strings.Join(missing, " "))
	}
	log.Printf("installing %s", strings.Join(missing, " "))
	// One unreachable source fails the update, and the install shows whether that matters.
	_ = process.Run(ctx, "apt-get", "update")
	install := exec.CommandContext(ctx, "apt-get", append([]string{"install", "-y", "--no-install-recommends"}, missing...)...)
	install.Env = append(os.Environ(), "DEBIAN_FRONTEND=noninteractive")
	_, err := process.Output(install)
	return err
}

const micromambaGuide = "https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html"

// Conda returns the bin directory of an environment with conda-forge's packages, each given as NAME=VERSION.
func Conda(ctx context.Context, name string, packages ...string) (string, error) {
	dir, err := Cached(name, packages, func(dir string) error {
		if _, err := exec.LookPath("micromamba"); err != nil {
			return fmt.Errorf("%s comes from conda-forge, so install micromamba (%s): %w", strings.Join(packages, " "), micromambaGuide, err)
		}
		create := []string{"create", "--yes", "--quiet", "--prefix", filepath.Join(dir, "env"), "--override-channels", "--channel", "conda-forge"}
		return process.Run(ctx, "micromamba", append(create, packages...)...)
	})
	return filepath.Join(dir, "env", "bin"), err
}

// Release is one of Debian.
type Release string

// The releases. Bookworm is the last whose kernel has the memory controller of cgroup v1.
const (
	Trixie   Release = "trixie"
	Bookworm Release = "bookworm"
)

// DebianTree returns a directory with a minimal Debian and the given packages. It needs root.
func DebianTree(ctx context.Context, name string, release Release, packages ...string) (string, error) {
	const keyring = "/usr/share/keyrings/debian-archive-keyring.gpg"
	dir, err := Cached(name+"-"+string(release), packages, func(dir string) error {
		if err := Debian(ctx, map[string]string{"mmdebstrap": "mmdebstrap", keyring: "debian-archive-keyring"}); err != nil {
			return err
		}
		return process.Run(ctx, "mmdebstrap", "--variant=minbase", "--keyring="+keyring, "--include="+strings.Join(packages, ","),
			"--dpkgopt=path-exclude=/usr/share/doc/*", "--dpkgopt=path-exclude=/usr/share/locale/*", "--dpkgopt=path-exclude=/usr/share/man/*",
			string(release), filepath.Join(dir, "root"))
	})
	return filepath.Join(dir, "root"), err
}

// Prometheus returns the path of Debian's prometheus or promtool. The package is unpacked and not installed,
// as installing it would start a server.
func Prometheus(ctx context.Context, program string) (string, error) {
	dir, err := Cached("prometheus", nil, func(dir string) error {
		// promtool has a package of its own in some releases of Debian.
		unpack := exec.CommandContext(ctx, "sh", "-ec", `
			apt-get download prometheus || { apt-get update; apt-get download prometheus; }
			apt-get download promtool || true
			for package in *.deb; do dpkg --extract "$package" .; done`)
		unpack.Dir = dir
		_, err := process.Output(unpack)
		return err
	})
	return filepath.Join(dir, "usr", "bin", program), err
}
