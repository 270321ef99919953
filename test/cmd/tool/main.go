// Command tool prints the paths of pinned Go tools, and first builds those that are not in the cache.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/kube-actuary/actuary/test/internal/tools"
)

func main() {
	for _, name := range os.Args[1:] {
		path, err := tools.Go(context.Background(), name)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(path)
	}
}
