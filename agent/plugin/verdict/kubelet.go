package verdict

import (
	"fmt"

	"github.com/kube-actuary/actuary/agent/actuals"
)

// FromKubelet is a report that this command has made from the metrics of the node's kubelet.
const FromKubelet Source = "kubelet"

// KubeletFailure says why a node's kubelet was asked in vain. The zero KubeletFailure is none.
type KubeletFailure struct {
	Reason  actuals.Reason
	Message string
	// WasChosen says that the user asked for kubelet, so that an agent's good news is not what is wanted.
	WasChosen bool
}

// withKubeletFailure returns the API server's verdict, where kubelet has given none. Bad news stands.
func (e Evidence) withKubeletFailure(verdict Verdict) Verdict {
	failure := e.Reading.Kubelet
	if isBadNews := verdict.State == actuals.Drift || verdict.State == actuals.Resizing; failure.Reason == "" || isBadNews || verdict.Reason == NotRunning {
		return verdict
	}
	// Where Actuary is installed, the agent's absence is what needs mending.
	if isInstalled := e.Node.HasAnnotation || e.Node.Liveness != ""; isInstalled && !failure.WasChosen {
		return verdict
	}
	message := fmt.Sprintf("node %s: %s", e.Pod.Spec.NodeName, failure.Message)
	return Verdict{State: actuals.Unknown, Reason: failure.Reason, Message: message, Source: FromKubelet}
}
