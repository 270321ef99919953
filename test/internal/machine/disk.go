package machine

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kube-actuary/actuary/test/internal/process"
	"github.com/kube-actuary/actuary/test/internal/tools"
)

// Disk is a Debian system that a Machine boots from, and never changes.
type Disk struct {
	// Tree has the same files as a directory, less the machine's own settings.
	Tree string
	dir  string
}

func (d Disk) file(name string) string { return filepath.Join(d.dir, name) }

func (d Disk) boot(prefix string) string {
	found, _ := filepath.Glob(filepath.Join(d.Tree, "boot", prefix+"*"))
	return strings.Join(found, "")
}

func settings() map[string]string {
	return map[string]string{
		"etc/hostname":                     Hostname + "\n",
		"etc/hosts":                        "127.0.0.1 localhost " + Hostname + "\n",
		"etc/resolv.conf":                  "",
		"etc/sysctl.d/forward.conf":        "net.ipv4.ip_forward=1\n",
		"etc/fstab":                        "/dev/vdb " + PayloadDir + " ext4 defaults 0 0\n",
		"etc/systemd/network/eth0.network": fmt.Sprintf("[Match]\nName=eth0\n[Network]\nAddress=%s/24\nGateway=%s\n", GuestIP, HostIP),
		// Nothing starts by itself but the network and ssh: each test says what it runs.
		"etc/systemd/system-preset/00-test.preset": "enable systemd-networkd.service\nenable dropbear.service\ndisable *\n",
	}
}

// PrepareDisk installs what runs a Machine, and returns a disk with systemd, ssh and the given packages.
func PrepareDisk(ctx context.Context, name string, release tools.Release, packages ...string) (Disk, error) {
	err := tools.Debian(ctx, map[string]string{
		"qemu-system-x86_64": "qemu-system-x86", "mke2fs": "e2fsprogs", "ip": "iproute2", "ssh": "openssh-client", "nsenter": "util-linux",
	})
	if err != nil {
		return Disk{}, err
	}
	base := []string{"systemd", "systemd-sysv", "dbus", "udev", "kmod", "linux-image-cloud-amd64", "iproute2", "iptables", "procps", "dropbear", "mount"}
	tree, err := tools.DebianTree(ctx, name, release, append(base, packages...)...)
	if err != nil {
		return Disk{}, err
	}
	recipe := slices.Concat([]string{tree}, slices.Sorted(maps.Values(settings())))
	dir, err := tools.Cached(name+"-disk", recipe, func(dir string) error { return makeDisk(ctx, tree, dir) })
	return Disk{Tree: tree, dir: dir}, err
}

func makeDisk(ctx context.Context, tree, dir string) error {
	root := filepath.Join(dir, "root")
	key := filepath.Join(dir, "id")
	defer os.RemoveAll(root)
	if err := process.Run(ctx, "cp", "--archive", tree, root); err != nil {
		return err
	}
	if err := process.Run(ctx, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key); err != nil {
		return err
	}
	publicKey, err := os.ReadFile(key + ".pub")
	if err != nil {
		return err
	}
	files := settings()
	files["root/.ssh/authorized_keys"] = string(publicKey)
	if err := tools.WriteFiles(root, files); err != nil {
		return err
	}
	if err := process.Run(ctx, "chroot", root, "systemctl", "--root=/", "preset-all"); err != nil {
		return err
	}
	return makeFileSystem(ctx, root, filepath.Join(dir, "root.img"), "20G")
}

func makeFileSystem(ctx context.Context, dir, image, size string) error {
	return process.Run(ctx, "mke2fs", "-q", "-t", "ext4", "-d", dir, image, size)
}
