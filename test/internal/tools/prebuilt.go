package tools

// prebuiltTools has, by the name of a program, the conda-forge package that it comes from, as NAME=VERSION.
func prebuiltTools() map[string]string {
	return map[string]string{
		"actionlint":    "actionlint=1.7.12",
		"cosign":        "cosign=3.0.4",
		"crane":         "crane=0.21.6",
		"goreleaser":    "goreleaser=2.11.2",
		"syft":          "syft=1.44.0",
		"golangci-lint": "golangci-lint=2.12.2",
		"helm":          "kubernetes-helm=4.2.0",
	}
}
