package main

import (
	"os/exec"
	"strings"
	"testing"
)

// The clientset registers every API group, which would double the agent's memory on every node.
func TestTheAgentLinksNoClientsetInformerFactoryOrCLIRuntime(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	if err != nil || !strings.Contains(string(out), "k8s.io/client-go/rest\n") {
		t.Fatalf("go list: %v:\n%s", err, out)
	}
	heavy := []string{
		"k8s.io/client-go/kubernetes", "k8s.io/client-go/informers", "k8s.io/client-go/discovery",
		"k8s.io/client-go/tools/leaderelection", "k8s.io/cli-runtime", "k8s.io/kubectl",
	}
	for linked := range strings.Lines(string(out)) {
		for _, prefix := range heavy {
			if strings.HasPrefix(linked, prefix) {
				t.Errorf("the agent links %s", linked)
			}
		}
	}
}
