// Command tool prints the paths of test tools, and first builds or fetches those that are not in the cache.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/kube-actuary/actuary/test/internal/tools"
)

func main() {
	for _, name := range os.Args[1:] {
		find := tools.Go
		if strings.HasPrefix(name, "prom") {
			find = tools.Prometheus
		}
		if name == "busybox" {
			find = func(ctx context.Context, _ string) (string, error) { return tools.BusyBox(ctx) }
		}
		path, err := find(context.Background(), name)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(path)
	}
}
