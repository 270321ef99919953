package publish

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/track"
)

// maxMessage is in characters.
const maxMessage = 400

// messageOf returns the worst finding that bears on the node as a whole. A pod that could not be checked is one, as it
// can make the node Unknown and has no entry in the list.
func messageOf(r *track.Result, worstFirst []*report.Finding) string {
	for _, finding := range worstFirst {
		message := finding.Message
		switch {
		case finding.UID == "":
		case finding.IsAlarm() && finding.Layer != "":
			message = fmt.Sprintf("pod %s: %s", finding.UID, message)
		default:
			continue
		}
		return fmt.Sprintf("%.*s", maxMessage, withoutPodNames(message, r))
	}
	return ""
}

// nameInAPIError matches how the API server's errors name a pod and its namespace.
var nameInAPIError = regexp.MustCompile(`\b(pods?|namespace) "[^"]*"`)

// withoutPodNames is for text that everyone who can read Nodes will see. Findings quote the errors of other programs.
func withoutPodNames(message string, r *track.Result) string {
	for _, pod := range r.Pods {
		if pod.Name != "" {
			message = strings.ReplaceAll(message, pod.Namespace+"/"+pod.Name, string(pod.UID))
		}
	}
	return nameInAPIError.ReplaceAllString(message, "$1")
}
