package resize

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kube-actuary/actuary/agent/actuals"
)

// Undo is how to give changed pods their old size back.
type Undo struct {
	// Commands can be pasted into a shell. The API server allows nothing in the names that they have that a shell would act on.
	Commands []string
	// AddedValues says that a pod got a request or limit that it lacked, which no resize can remove.
	AddedValues bool
}

// UndoOf returns how to undo some steps. The last step's command comes first, as its pod may be down and hold up the others.
func UndoOf(steps ...*Step) Undo {
	var undo Undo
	// Pods that need the same command share one.
	var commands []string
	names := map[string][]string{}
	for _, step := range steps {
		for _, change := range step.Changes {
			undo.AddedValues = undo.AddedValues || change.adds()
			if change.old() == (actuals.Resources{}) {
				continue
			}
			command := commandFor(step.Namespace, change.Container, change.old())
			commands = append(slices.DeleteFunc(commands, func(other string) bool { return other == command }), command)
			names[command] = append(names[command], "pod/"+step.Name)
		}
	}
	for _, command := range slices.Backward(commands) {
		undo.Commands = append(undo.Commands, fmt.Sprintf(command, strings.Join(names[command], " ")))
	}
	return undo
}

// commandFor returns a command with %s in place of the pods.
func commandFor(namespace, container string, size actuals.Resources) string {
	part := "--pod-level"
	if container != "" {
		part = "-c " + container
	}
	return "kubectl actuary resize %s -n " + namespace + " " + part + " " + strings.Join(flagsFor(size), " ") + " --ignore-not-found"
}

// flagsFor returns the flags of `resize` that set a size.
func flagsFor(size actuals.Resources) []string {
	var flags []string
	for _, flag := range []struct {
		name   string
		values actuals.Values
	}{{"requests", size.Requests}, {"limits", size.Limits}} {
		var pairs []string
		if cpu := flag.values.CPU.String(); cpu != "" {
			pairs = append(pairs, "cpu="+cpu)
		}
		if memory := flag.values.Memory.String(); memory != "" {
			pairs = append(pairs, "memory="+memory)
		}
		if len(pairs) > 0 {
			flags = append(flags, "--"+flag.name+"="+strings.Join(pairs, ","))
		}
	}
	return flags
}
