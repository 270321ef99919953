package upstream

import (
	"archive/tar"
	"bytes"
	"context"
	"path"
	"runtime"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/kube-actuary/actuary/test/internal/image"
	"github.com/kube-actuary/actuary/test/internal/process"
)

// SaveImage writes the one image that the specs run to a file, under the name that they expect. busybox is
// the path of a static BusyBox.
func (p Program) SaveImage(ctx context.Context, file, busybox string) error {
	tag, err := process.Pipe(ctx, nil, string(p), "-print-image")
	if err != nil {
		return err
	}
	ref, err := name.NewTag(strings.TrimSpace(tag))
	if err != nil {
		return err
	}
	base, err := image.Of(runtime.GOARCH, image.Plain, busybox)
	if err != nil {
		return err
	}
	links, err := commandLinks(ctx, busybox)
	if err != nil {
		return err
	}
	whole, err := mutate.AppendLayers(base, static.NewLayer(links, types.OCIUncompressedLayer))
	if err != nil {
		return err
	}
	return tarball.WriteToFile(file, ref, whole)
}

// commandLinks returns a layer that links each of BusyBox's commands to it, on the PATH and under /bin.
func commandLinks(ctx context.Context, busybox string) ([]byte, error) {
	const binDir = "usr/local/bin"
	commands, err := process.Pipe(ctx, nil, busybox, "--list")
	if err != nil {
		return nil, err
	}
	headers := []*tar.Header{{Typeflag: tar.TypeSymlink, Name: "bin", Linkname: binDir}}
	for command := range strings.FieldsSeq(commands) {
		if command != "busybox" {
			headers = append(headers, &tar.Header{Typeflag: tar.TypeSymlink, Name: path.Join(binDir, command), Linkname: "busybox"})
		}
	}
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	for _, header := range headers {
		if err := archive.WriteHeader(header); err != nil {
			return nil, err
		}
	}
	err = archive.Close()
	return layer.Bytes(), err
}
