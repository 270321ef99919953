// Package machine boots a Linux machine with cgroup v2 under QEMU, whatever cgroups the host has.
//
// The caller must be in a network namespace of its own: the machine's link is a tap device with fixed addresses.
package machine

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/kube-actuary/actuary/test/internal/process"
	"github.com/kube-actuary/actuary/test/internal/tools"
	"github.com/kube-actuary/actuary/test/internal/wait"
)

// The machine's place in its network namespace.
const (
	Hostname = "node-1"
	HostIP   = "192.0.2.1"
	GuestIP  = "192.0.2.2"
	// PayloadDir is where the machine has the files of Options.Payload.
	PayloadDir = "/opt/payload"
)

const bootTimeout = 5 * time.Minute

// Two of these matter much under emulation. Without highres=off, each Go program's 20 µs sleeps take most of the CPU.
// Without norandmaps, each run of a dynamically linked program is translated anew.
const kernelArgs = "root=/dev/vda rw console=ttyS0 quiet panic=-1 net.ifnames=0 tsc=reliable clocksource=tsc " +
	"highres=off norandmaps mitigations=off init_on_alloc=0 audit=0"

// Options configures a machine.
type Options struct {
	// Dir gets its logs and its ssh configuration.
	Dir  string
	Disk Disk
	// Payload is a directory that is handed over as a second disk, which is far faster than the network.
	Payload string
	// CPUs should be 1 unless a test needs more: under emulation they share one thread.
	CPUs int
	// KernelArgs is added to the kernel's command line.
	KernelArgs string
}

// Shell runs commands as root on a machine. It is the path of an ssh configuration.
type Shell string

// Run runs a shell script, with a standard input that may be nil.
func (s Shell) Run(ctx context.Context, stdin io.Reader, script string) (string, error) {
	return process.Pipe(ctx, stdin, "ssh", "-F", string(s), Hostname, script)
}

// Machine is a running machine.
type Machine struct {
	Shell
	qemu *process.Daemon
}

// MakeLink gives the caller's network namespace a loopback device and HostIP.
func MakeLink(ctx context.Context) error {
	_, err := process.Pipe(ctx, strings.NewReader(
		"link set lo up\ntuntap add tap0 mode tap\naddress add "+HostIP+"/24 dev tap0\nlink set tap0 up\n"), "ip", "-batch", "-")
	return err
}

// Boot starts a machine on the link that MakeLink made, and waits until it runs commands.
func Boot(ctx context.Context, options Options) (*Machine, error) {
	payload := filepath.Join(options.Dir, "payload.img")
	if err := makeFileSystem(ctx, options.Payload, payload, "4G"); err != nil {
		return nil, err
	}
	err := tools.WriteFiles(options.Dir, map[string]string{"ssh_config": fmt.Sprintf(
		"HostName %s\nUser root\nIdentityFile %q\nStrictHostKeyChecking no\nUserKnownHostsFile /dev/null\nLogLevel ERROR\nBatchMode yes\n"+
			"ConnectTimeout 30\nServerAliveInterval 60\nControlMaster auto\nControlPath %q\nControlPersist 60\n",
		GuestIP, options.Disk.file("id"), filepath.Join(options.Dir, "ssh"))})
	if err != nil {
		return nil, err
	}
	args := append(accelerator(ctx, options.Disk),
		"-smp", strconv.Itoa(max(options.CPUs, 1)), "-m", "8192", "-nographic", "-no-reboot",
		"-kernel", options.Disk.boot("vmlinuz"), "-initrd", options.Disk.boot("initrd"),
		"-append", kernelArgs+" "+options.KernelArgs,
		"-drive", "if=virtio,format=raw,cache=unsafe,snapshot=on,file="+options.Disk.file("root.img"),
		"-drive", "if=virtio,format=raw,cache=unsafe,file="+payload,
		"-netdev", "tap,id=link,ifname=tap0,script=no,downscript=no", "-device", "virtio-net-pci,netdev=link")
	qemu, err := process.Start(exec.CommandContext(ctx, "qemu-system-x86_64", args...), filepath.Join(options.Dir, "console.log"))
	if err != nil {
		return nil, err
	}
	m := &Machine{Shell: Shell(filepath.Join(options.Dir, "ssh_config")), qemu: qemu}
	err = wait.For(ctx, bootTimeout, "the machine to boot", func(ctx context.Context) error {
		if err := qemu.Alive(); err != nil {
			return err
		}
		// The machine's clock starts up to a second behind, and tokens made a moment ago would not be valid yet.
		_, err := m.Run(ctx, nil, fmt.Sprintf("mountpoint %s && date -s @%d", PayloadDir, time.Now().Unix()+1))
		return err
	})
	if err != nil {
		m.Stop()
		return nil, err
	}
	return m, nil
}

// Stop powers the machine off.
func (m *Machine) Stop() { m.qemu.Stop() }

// accelerator returns QEMU's flags for KVM if a kernel boots under it. On some hosts /dev/kvm opens, and hangs.
func accelerator(ctx context.Context, disk Disk) []string {
	const probeTimeout = 10 * time.Second
	kvm := []string{"-accel", "kvm", "-cpu", "host"}
	bootID, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	dir, _ := tools.Cached("kvm-probe", []string{string(bootID)}, func(dir string) error {
		ctx, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		// With no disk, a kernel that works gets as far as looking for one.
		console, _ := process.Pipe(ctx, nil, "qemu-system-x86_64", append(kvm, "-m", "256", "-nographic", "-no-reboot", "-nic", "none",
			"-kernel", disk.boot("vmlinuz"), "-append", "console=ttyS0 quiet panic=-1")...)
		return tools.WriteFiles(dir, map[string]string{"console.log": console})
	})
	if console, _ := os.ReadFile(filepath.Join(dir, "console.log")); strings.Contains(string(console), "Unable to mount root") {
		return kvm
	}
	// With more threads, emulation panics the guest when the first CPU quota is set.
	return []string{"-accel", "tcg,thread=single", "-cpu", "Nehalem"}
}
