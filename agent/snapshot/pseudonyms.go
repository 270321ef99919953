package snapshot

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
)

// nameKind is what a name is of, and what its stand-in starts with.
type nameKind string

const (
	nodeName      nameKind = "node"
	namespaceName nameKind = "namespace"
	podName       nameKind = "pod"
	containerName nameKind = "container"
	volumeName    nameKind = "volume"
	claimName     nameKind = "claim"
	ownerName     nameKind = "owner"
	groupName     nameKind = "group"
	kindName      nameKind = "Kind"
	labelKey      nameKind = "label"
	labelValue    nameKind = "value"
)

// pseudonyms collects names until assign is called, and from then on replaces them. A stand-in is a number and no
// hash, as a hash of a name can be guessed.
type pseudonyms struct {
	byKind     map[nameKind]map[string]string
	isAssigned bool
}

func newPseudonyms() *pseudonyms { return &pseudonyms{byKind: map[nameKind]map[string]string{}} }

func (p *pseudonyms) rename(kind nameKind, name *string) {
	switch {
	case *name == "":
	case p.isAssigned:
		*name = p.byKind[kind][*name]
	case p.byKind[kind] == nil:
		p.byKind[kind] = map[string]string{*name: ""}
	default:
		p.byKind[kind][*name] = ""
	}
}

// assign numbers the names of each kind so that they sort as before.
func (p *pseudonyms) assign() {
	p.isAssigned = true
	for kind, names := range p.byKind {
		digits := len(strconv.Itoa(len(names)))
		for i, name := range slices.Sorted(maps.Keys(names)) {
			names[name] = fmt.Sprintf("%s-%0*d", kind, digits, i+1)
		}
	}
}

var (
	wordOrName = regexp.MustCompile(`[a-zA-Z0-9]([-a-zA-Z0-9.]*[a-zA-Z0-9])?`)
	// kubeletsWord matches what the judge looks for in kubelet's messages. A container can have such a name.
	kubeletsWord = regexp.MustCompile(`^(cpu|memory|usage|limit|current|below|resize|container|pod|node|disk|swap|static|[0-9]+)$`)
)

// reword replaces the names in one of kubelet's messages.
func (p *pseudonyms) reword(message *string) {
	if !p.isAssigned {
		return
	}
	*message = wordOrName.ReplaceAllStringFunc(*message, func(word string) string {
		for _, kind := range []nameKind{containerName, podName, namespaceName, nodeName, volumeName} {
			if standIn, isName := p.byKind[kind][word]; isName && !kubeletsWord.MatchString(word) {
				return standIn
			}
		}
		return word
	})
}
