// Command image builds container images with no daemon. For the agent they match what the Dockerfile builds.
//
//	image save FILE TAG PROGRAM     writes an archive for `docker load` or `ctr images import`
//	image push TAG ARCH=PROGRAM...  publishes an image for several architectures, with Docker's credentials
package main

import (
	"errors"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/kube-actuary/actuary/test/internal/image"
)

func main() {
	log.SetFlags(0)
	var err error
	switch args := os.Args[1:]; {
	case len(args) == 4 && args[0] == "save":
		err = image.Save(args[1], args[2], args[3], filepath.Base(args[3]))
	case len(args) >= 3 && args[0] == "push":
		err = push(args[1], args[2:])
	default:
		err = errors.New("usage: image save FILE TAG PROGRAM | image push TAG ARCH=PROGRAM [ARCH=PROGRAM]")
	}
	if err != nil {
		log.Fatal(err)
	}
}

func push(tag string, programs []string) error {
	// Strict, so that a bare name is not sent to a default registry.
	ref, err := name.NewTag(tag, name.StrictValidation)
	if err != nil {
		return errors.Join(errors.New("give the image as REGISTRY/REPOSITORY:TAG"), err)
	}
	var index v1.ImageIndex = empty.Index
	for _, pair := range programs {
		arch, program, _ := strings.Cut(pair, "=")
		img, err := image.Of(program, filepath.Base(program), arch, image.Compressed)
		if err != nil {
			return err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: img, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: arch}}})
	}
	return remote.WriteIndex(ref, index, remote.WithAuthFromKeychain(authn.DefaultKeychain))
}
