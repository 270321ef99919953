package tools

import (
	"context"
	"os/exec"
	"path/filepath"

	"github.com/kube-actuary/actuary/test/internal/process"
)

// BusyBox returns the path of Debian's static BusyBox. The package is unpacked and not installed, as it would
// replace the host's own BusyBox.
func BusyBox(ctx context.Context) (string, error) {
	dir, err := Cached("busybox", nil, func(dir string) error {
		// Releases of Debian differ on whether it is in /bin or /usr/bin.
		unpack := exec.CommandContext(ctx, "sh", "-ec", `
			apt-get download busybox-static || { apt-get update; apt-get download busybox-static; }
			dpkg --extract busybox-static*.deb package
			cp "$(find package -type f -path '*/bin/busybox')" busybox`)
		unpack.Dir = dir
		_, err := process.Output(unpack)
		return err
	})
	return filepath.Join(dir, "busybox"), err
}
