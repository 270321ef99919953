// Command image builds container images with no daemon. For the agent they match what the Dockerfile builds.
//
//	image save FILE TAG PROGRAM...                    writes an archive for `docker load` or `ctr images import`
//	image layout DIR VERSION SOURCE ARCH=PROGRAM...   writes a release's image for several architectures, as an OCI layout
//	image push TAG ARCH=PROGRAM...                    publishes an image for several architectures, with Docker's credentials
//
// After ARCH= there may be several programs, with commas between them. An image runs its first program.
package main

import (
	"errors"
	"log"
	"os"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/kube-actuary/actuary/test/internal/image"
)

const usage = "usage: image save FILE TAG PROGRAM... | image layout DIR VERSION SOURCE ARCH=PROGRAM [ARCH=PROGRAM] | image push TAG ARCH=PROGRAM [ARCH=PROGRAM]"

func main() {
	log.SetFlags(0)
	var err error
	switch args := os.Args[1:]; {
	case len(args) >= 4 && args[0] == "save":
		err = image.Save(args[1], args[2], args[3:]...)
	case len(args) >= 5 && args[0] == "layout":
		err = writeLayout(args[1], args[2], args[3], args[4:])
	case len(args) >= 3 && args[0] == "push":
		err = push(args[1], args[2:])
	default:
		err = errors.New(usage)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func writeLayout(dir, version, source string, programs []string) error {
	index, err := indexOf(programs, map[string]string{
		"org.opencontainers.image.version":  version,
		"org.opencontainers.image.source":   source,
		"org.opencontainers.image.licenses": "Apache-2.0",
	})
	if err != nil {
		return err
	}
	path, err := layout.Write(dir, empty.Index)
	if err != nil {
		return err
	}
	return path.AppendIndex(index, layout.WithAnnotations(map[string]string{"org.opencontainers.image.ref.name": version}))
}

func push(tag string, programs []string) error {
	// Strict, so that a bare name is not sent to a default registry.
	ref, err := name.NewTag(tag, name.StrictValidation)
	if err != nil {
		return errors.Join(errors.New("give the image as REGISTRY/REPOSITORY:TAG"), err)
	}
	index, err := indexOf(programs, nil)
	if err != nil {
		return err
	}
	return remote.WriteIndex(ref, index, remote.WithAuthFromKeychain(authn.DefaultKeychain))
}

// indexOf returns an image for each ARCH=PROGRAM.
func indexOf(programs []string, labels map[string]string) (v1.ImageIndex, error) {
	var index v1.ImageIndex = empty.Index
	for _, pair := range programs {
		arch, list, _ := strings.Cut(pair, "=")
		img, err := image.Of(arch, image.Compressed, strings.Split(list, ",")...)
		if err != nil {
			return nil, err
		}
		file, err := img.ConfigFile()
		if err != nil {
			return nil, err
		}
		config := file.Config
		config.Labels = labels
		if img, err = mutate.Config(img, config); err != nil {
			return nil, err
		}
		platform := &v1.Platform{OS: "linux", Architecture: arch}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: img, Descriptor: v1.Descriptor{Platform: platform}})
	}
	return index, nil
}
