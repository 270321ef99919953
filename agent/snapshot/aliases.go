package snapshot

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"go.yaml.in/yaml/v3"
)

// checkYAMLSize refuses YAML that is too large, as it stands or with its aliases written out. The YAML libraries count
// aliases and not their bytes, so 900 aliases of one long text would pass.
func checkYAMLSize(data []byte) error {
	if len(data) > maxYAML {
		return fmt.Errorf("YAML is read up to %d MiB: use `-o json`", maxYAML>>20)
	}
	if !bytes.Contains(data, []byte("&")) {
		return nil
	}
	sizes := anchorSizes{}
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for total := 0; total <= maxYAML; {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		total += sizes.expand(&document)
	}
	return fmt.Errorf("its YAML aliases expand to more than %d MiB: use `-o json`", maxYAML>>20)
}

// anchorSizes has the expanded size of each node with an anchor.
type anchorSizes map[*yaml.Node]int

// expand returns about how many bytes a node takes with its aliases written out, up to just above maxYAML.
func (s anchorSizes) expand(node *yaml.Node) int {
	size := 1 + len(node.Value) + s[node.Alias]
	for _, child := range node.Content {
		size = min(size+s.expand(child), maxYAML+1)
	}
	if node.Anchor != "" {
		s[node] = size
	}
	return size
}
