// Package image makes container images of one static program, with no daemon and no registry.
package image

import (
	"archive/tar"
	"bytes"
	"context"
	"os"
	"path"
	"path/filepath"
	"runtime"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/kube-actuary/actuary/test/internal/tools"
)

// The images that test clusters have.
const (
	// Agent is the name that deploy uses by default.
	Agent = "actuary:dev"
	// Workload runs test/cmd/workload.
	Workload = "actuary.test/workload:1"
)

// binDir is where the Dockerfile puts the program too.
const binDir = "/usr/local/bin"

// Packing is how an image's layer is stored.
type Packing bool

// The values of Packing. An emulated machine would take longer to inflate a layer than to copy it.
const (
	Plain      Packing = false
	Compressed Packing = true
)

// Of returns an image that runs the program at a path, under the name command.
func Of(program, command, arch string, packing Packing) (v1.Image, error) {
	content, err := os.ReadFile(program)
	if err != nil {
		return nil, err
	}
	entrypoint := path.Join(binDir, command)
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	if err := archive.WriteHeader(&tar.Header{Name: entrypoint[1:], Mode: 0o755, Size: int64(len(content))}); err != nil {
		return nil, err
	}
	if _, err := archive.Write(content); err != nil {
		return nil, err
	}
	if err := archive.Close(); err != nil {
		return nil, err
	}
	base, err := mutate.ConfigFile(mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON), &v1.ConfigFile{
		OS: "linux", Architecture: arch, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{Entrypoint: []string{entrypoint}, Env: []string{"PATH=" + binDir}},
	})
	if err != nil {
		return nil, err
	}
	packed := static.NewLayer(layer.Bytes(), types.OCIUncompressedLayer)
	if packing == Compressed {
		if packed, err = tarball.LayerFromOpener(packed.Uncompressed, tarball.WithMediaType(types.OCILayer)); err != nil {
			return nil, err
		}
	}
	return mutate.AppendLayers(base, packed)
}

// Save writes the image of a program to a file that `docker load` and `ctr images import` read.
func Save(file, tag, program, command string) error {
	img, err := Of(program, command, runtime.GOARCH, Plain)
	if err != nil {
		return err
	}
	ref, err := name.NewTag(tag)
	if err != nil {
		return err
	}
	return tarball.WriteToFile(file, ref, img)
}

// Build compiles a program of this project and saves its image. pkg is relative to the top of the checkout.
func Build(ctx context.Context, file, tag, pkg string) error {
	program := file + ".program"
	defer os.Remove(program)
	if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
		return err
	}
	if err := tools.Build(ctx, pkg, program, "GOOS=linux"); err != nil {
		return err
	}
	return Save(file, tag, program, path.Base(pkg))
}
