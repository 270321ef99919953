package kubelet

import "strings"

// Recognized returns the parts of kubelet's message about a resize that Obstacle and Shortage read. They name nothing.
func Recognized(message string) string {
	var parts []string
	for _, row := range obstacles {
		for _, words := range row.words {
			if strings.Contains(message, words) {
				parts = append(parts, words)
			}
		}
	}
	if figures := shortagePattern.FindStringSubmatch(message); figures != nil {
		_, rest, _ := strings.Cut(figures[0], ":")
		parts = append(parts, "enough resource:"+rest)
	}
	return strings.Join(parts, " ... ")
}

// IsKnownFeature reports whether the table of behaviours goes by one of a Node's declared features.
func IsKnownFeature(name string) bool {
	for _, row := range behaviours {
		if row.declaredAs == name {
			return true
		}
	}
	return false
}
