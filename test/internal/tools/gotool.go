package tools

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/kube-actuary/actuary/test/internal/process"
)

// KubernetesVersion is the release that test/tools/kubernetes pins.
const KubernetesVersion = "v1.37.2"

// ownToolchain lets a tool's go.mod ask for a newer Go than the project needs, as those of Karpenter and Kubernetes 1.38 do.
const ownToolchain = "GOTOOLCHAIN=auto"

// goTool is a program that a go.mod under test/tools pins.
type goTool struct {
	module, pkg   string
	tags, ldflags string
	// libraries has the Debian packages that a program with cgo needs, by a file of each.
	libraries map[string]string
}

func goTools() map[string]goTool {
	all := map[string]goTool{
		"etcd":      {module: "etcd", pkg: "go.etcd.io/etcd/server/v3"},
		"crictl":    {module: "crictl", pkg: "sigs.k8s.io/cri-tools/cmd/crictl"},
		"kind":      {module: "kind", pkg: "sigs.k8s.io/kind"},
		"karpenter": {module: "karpenter", pkg: "sigs.k8s.io/karpenter/kwok"},
		"runc": {
			module: "runc", pkg: "github.com/opencontainers/runc", tags: "seccomp,netgo,osusergo", ldflags: "-linkmode external -extldflags -static",
			libraries: map[string]string{"/usr/include/seccomp.h": "libseccomp-dev", "/usr/bin/pkg-config": "pkg-config", "/usr/bin/gcc": "gcc"},
		},
	}
	for _, name := range []string{"containerd", "containerd-shim-runc-v2", "ctr"} {
		all[name] = goTool{module: "containerd", pkg: "github.com/containerd/containerd/v2/cmd/" + name, tags: "no_btrfs,no_devmapper,no_zfs"}
	}
	for _, name := range []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kubectl", "kubeadm"} {
		all[name] = goTool{module: "kubernetes", pkg: "k8s.io/kubernetes/cmd/" + name, ldflags: versionFlags(KubernetesVersion)}
	}
	for _, name := range []string{"admission-controller", "updater"} {
		all["vpa-"+name] = goTool{module: "vpa", pkg: "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/" + name}
	}
	all["kubelet-1.36"] = goTool{module: "kubelet-1.36", pkg: "k8s.io/kubernetes/cmd/kubelet", ldflags: versionFlags("v1.36.2")}
	for _, name := range []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet"} {
		all[name+"-1.38"] = goTool{module: "kubernetes-1.38", pkg: "k8s.io/kubernetes/cmd/" + name, ldflags: versionFlags("v1.38.0-rc.0")}
	}
	newerRunc := all["runc"]
	newerRunc.module = "runc-1.6"
	all["runc-1.6"] = newerRunc
	return all
}

// versionFlags returns the linker's flags that give a program of Kubernetes its version, such as v1.37.2.
func versionFlags(release string) string {
	const version = "-X k8s.io/component-base/version."
	minor := strings.Split(release, ".")[1]
	return fmt.Sprintf("%[1]sgitVersion=%[2]s %[1]sgitMajor=1 %[1]sgitMinor=%[3]s", version, release, minor)
}

// Go returns the path of a pinned Go tool. One that is not in the cache is fetched from conda-forge, or built.
func Go(ctx context.Context, name string) (string, error) {
	if pin, ok := prebuiltTools()[name]; ok {
		bin, err := Conda(ctx, name, pin)
		return filepath.Join(bin, name), err
	}
	tool, ok := goTools()[name]
	if !ok {
		return "", fmt.Errorf("no tool is named %q", name)
	}
	module, err := moduleDir(tool.module)
	if err != nil {
		return "", err
	}
	pins, err := os.ReadFile(filepath.Join(module, "go.mod"))
	if err != nil {
		return "", err
	}
	dir, err := Cached(name, []string{string(pins), tool.tags, tool.ldflags}, func(dir string) error {
		if err := Debian(ctx, tool.libraries); err != nil {
			return err
		}
		build := exec.CommandContext(ctx, "go", "build", "-trimpath", "-tags", tool.tags, "-ldflags", "-s -w "+tool.ldflags, "-o", filepath.Join(dir, name), tool.pkg)
		build.Dir = module
		// With less garbage collection the compiler takes more memory and less time.
		build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOGC=400", ownToolchain)
		if tool.libraries != nil {
			build.Env = append(build.Env, "CGO_ENABLED=1")
		}
		_, err := process.Output(build)
		return err
	})
	return filepath.Join(dir, name), err
}

// Paths is where programs are, by name.
type Paths map[string]string

// AllGo returns the paths of several pinned Go tools.
func AllGo(ctx context.Context, names ...string) (Paths, error) {
	paths := Paths{}
	for _, name := range names {
		path, err := Go(ctx, name)
		if err != nil {
			return nil, err
		}
		paths[name] = path
	}
	return paths, nil
}

// Source returns the directory with the source of a module that a go.mod under test/tools pins.
func Source(ctx context.Context, tool, module string) (string, error) {
	dir, err := moduleDir(tool)
	if err != nil {
		return "", err
	}
	inModule := func(args ...string) (string, error) {
		cmd := exec.CommandContext(ctx, "go", args...)
		cmd.Dir = dir
		cmd.Env = append(os.Environ(), ownToolchain)
		return process.Output(cmd)
	}
	if _, err := inModule("mod", "download", module); err != nil {
		return "", err
	}
	source, err := inModule("list", "-m", "-f", "{{.Dir}}", module)
	return strings.TrimSpace(source), err
}

func moduleDir(tool string) (string, error) {
	checkout, err := Checkout()
	return filepath.Join(checkout, "test", "tools", tool), err
}

// Build compiles a static program of this project. pkg is relative to the top of the checkout.
func Build(ctx context.Context, pkg, output string, env ...string) error {
	checkout, err := Checkout()
	if err != nil {
		return err
	}
	build := exec.CommandContext(ctx, "go", "build", "-trimpath", "-tags", "grpcnotrace", "-ldflags", "-s -w", "-o", output, ".")
	build.Dir = filepath.Join(checkout, pkg)
	build.Env = append(append(os.Environ(), "CGO_ENABLED=0"), env...)
	_, err = process.Output(build)
	return err
}
