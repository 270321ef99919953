// Package image makes container images of static programs, with no daemon and no registry.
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

// binDir is where the Dockerfile puts the programs too.
const binDir = "/usr/local/bin"

// Packing is how an image's layer is stored.
type Packing bool

// The values of Packing. An emulated machine would take longer to inflate a layer than to copy it.
const (
	Plain      Packing = false
	Compressed Packing = true
)

// Of returns an image with the programs at some paths. It runs the first.
func Of(arch string, packing Packing, programs ...string) (v1.Image, error) {
	layer, err := layerOf(programs)
	if err != nil {
		return nil, err
	}
	entrypoint := path.Join(binDir, filepath.Base(programs[0]))
	base, err := mutate.ConfigFile(mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON), &v1.ConfigFile{
		OS: "linux", Architecture: arch, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{Entrypoint: []string{entrypoint}, Env: []string{"PATH=" + binDir}},
	})
	if err != nil {
		return nil, err
	}
	packed := static.NewLayer(layer, types.OCIUncompressedLayer)
	if packing == Compressed {
		if packed, err = tarball.LayerFromOpener(packed.Uncompressed, tarball.WithMediaType(types.OCILayer)); err != nil {
			return nil, err
		}
	}
	return mutate.AppendLayers(base, packed)
}

func layerOf(programs []string) ([]byte, error) {
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	for _, program := range programs {
		content, err := os.ReadFile(program)
		if err != nil {
			return nil, err
		}
		name := path.Join(binDir[1:], filepath.Base(program))
		if err := archive.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(content))}); err != nil {
			return nil, err
		}
		if _, err := archive.Write(content); err != nil {
			return nil, err
		}
	}
	err := archive.Close()
	return layer.Bytes(), err
}

// Save writes the image of some programs to a file that `docker load` and `ctr images import` read.
func Save(file, tag string, programs ...string) error {
	img, err := Of(runtime.GOARCH, Plain, programs...)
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
	dir, err := os.MkdirTemp("", "image")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	program := filepath.Join(dir, path.Base(pkg))
	if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
		return err
	}
	if err := tools.Build(ctx, pkg, program, "GOOS=linux"); err != nil {
		return err
	}
	return Save(file, tag, program)
}
