package resize

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/kubelet"
)

// Undo is how to give changed pods their old size back.
type Undo struct {
	// Commands can be pasted into a shell. The API server allows nothing in the names that they have that a shell would act on.
	Commands []string
	// AddedValues says that a pod got a request or limit that it lacked, which no resize can remove.
	AddedValues bool
}

// UndoOf returns how to undo what has been changed of some pods.
func UndoOf(pods ...*Pod) Undo {
	var undo Undo
	// Pods that need the same command share one.
	var commands []string
	names := map[string][]string{}
	for _, pod := range pods {
		if !pod.IsChanged {
			continue
		}
		for _, change := range pod.Changes {
			old, hasAdded := change.oldValues()
			undo.AddedValues = undo.AddedValues || hasAdded
			if old == (actuals.Resources{}) {
				continue
			}
			command := commandFor(pod.Namespace, change.Container, old)
			if names[command] == nil {
				commands = append(commands, command)
			}
			names[command] = append(names[command], "pod/"+pod.Name)
		}
	}
	for _, command := range commands {
		undo.Commands = append(undo.Commands, fmt.Sprintf(command, strings.Join(names[command], " ")))
	}
	return undo
}

// oldValues returns the old value of each request and limit that has changed, and whether one had none.
func (c Change) oldValues() (old actuals.Resources, hasAdded bool) {
	added := []bool{
		changed(&old.Requests.CPU, c.From.Requests.CPU, c.To.Requests.CPU),
		changed(&old.Requests.Memory, c.From.Requests.Memory, c.To.Requests.Memory),
		changed(&old.Limits.CPU, c.From.Limits.CPU, c.To.Limits.CPU),
		changed(&old.Limits.Memory, c.From.Limits.Memory, c.To.Limits.Memory),
	}
	return old, slices.Contains(added, true)
}

// changed sets old to from if that is not to, and reports whether the value is a new one.
func changed[T actuals.Unit](old *actuals.Value[T], from, to actuals.Value[T]) (isAdded bool) {
	if from != to {
		*old = from
	}
	return from != to && from.IsAbsent()
}

// commandFor returns a command with %s in place of the pods.
func commandFor(namespace, container string, size actuals.Resources) string {
	if container == "" {
		// Encoding a list of quantities cannot fail.
		resources, _ := json.Marshal(kubelet.RequirementsOf(size))
		return "kubectl patch %s -n " + namespace + ` --subresource=resize -p '{"spec":{"resources":` + string(resources) + `}}'`
	}
	command := "kubectl actuary resize %s -n " + namespace + " -c " + container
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
			command += " --" + flag.name + "=" + strings.Join(pairs, ",")
		}
	}
	return command
}
