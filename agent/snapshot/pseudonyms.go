package snapshot

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// nameKind is what a name is of, and what its stand-in starts with.
type nameKind string

const (
	nodeName      nameKind = "node-"
	namespaceName nameKind = "namespace-"
	podName       nameKind = "pod-"
	containerName nameKind = "container-"
	volumeName    nameKind = "volume-"
	ownerName     nameKind = "owner-"
	labelKey      nameKind = "label-"
	labelValue    nameKind = "value-"
	// otherWord has no dash, which in the name of a cgroup would start another word.
	otherWord nameKind = "x"
)

// pseudonyms collects names until assign is called, and from then on replaces them. A stand-in is a number and no
// hash, as a hash of a name can be guessed.
type pseudonyms struct {
	byKind     map[nameKind]map[string]string
	isAssigned bool
}

func newPseudonyms() *pseudonyms { return &pseudonyms{byKind: map[nameKind]map[string]string{}} }

func (p *pseudonyms) of(kind nameKind, name string) string {
	switch {
	case name == "":
	case p.isAssigned:
		return p.byKind[kind][name]
	case p.byKind[kind] == nil:
		p.byKind[kind] = map[string]string{name: ""}
	default:
		p.byKind[kind][name] = ""
	}
	return name
}

// assign numbers the names of each kind so that they sort as before.
func (p *pseudonyms) assign() {
	p.isAssigned = true
	for kind, names := range p.byKind {
		digits := len(strconv.Itoa(len(names)))
		for i, name := range slices.Sorted(maps.Keys(names)) {
			names[name] = fmt.Sprintf("%s%0*d", kind, digits, i+1)
		}
	}
}

const uidPattern = `[0-9a-f]{8}([-_][0-9a-f]{4}){3}[-_][0-9a-f]{12}`

var (
	// wordPattern finds what stands between the punctuation of paths, units and qualified names. A UID is one word.
	wordPattern = regexp.MustCompile(`(pod)?` + uidPattern + `|[^-_./:]+`)
	// randomWord is a UID, the hash that is a static pod's UID, a container's ID, or the size of a huge page.
	randomWord = regexp.MustCompile(`^(` + uidPattern + `|[0-9a-f]{32}|[0-9a-f]{64}|[0-9]{1,4}[KMG]i)$`)
)

// words replaces each word of a text that is not known to be harmless. A word has one stand-in wherever it is, so a cgroup's
// path still matches the runtime's record of it.
func (p *pseudonyms) words(text string) string { return wordPattern.ReplaceAllStringFunc(text, p.word) }

func (p *pseudonyms) word(word string) string {
	if harmlessWords()[word] || randomWord.MatchString(word) {
		return word
	}
	if uid, isPodCgroup := strings.CutPrefix(word, "pod"); isPodCgroup {
		return "pod" + p.word(uid)
	}
	// A handler counts as a sandbox if its name has one of these anywhere.
	for _, sandbox := range []string{"runsc", "gvisor", "kata"} {
		if strings.Contains(word, sandbox) {
			return sandbox + p.of(otherWord, word)
		}
	}
	return p.of(otherWord, word)
}
