package cadvisor

import (
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kube-actuary/actuary/agent/actuals"
)

// Why a node could not be checked through its kubelet. docs/commands.md describes each.
const (
	// Refused is a user who may not get nodes/proxy, or a kubelet that does not let the API server in.
	Refused actuals.Reason = "KubeletRefused"
	// Unreachable is a node that is down, or a kubelet that gives no whole answer in time.
	Unreachable actuals.Reason = "KubeletUnreachable"
	// BadReply is an answer that is too large, or that cannot be understood.
	BadReply actuals.Reason = "KubeletBadReply"
	// LacksSeries is a kubelet that serves no limits for the pods' cgroups.
	LacksSeries actuals.Reason = "KubeletLacksSeries"
	CgroupV1    actuals.Reason = "CgroupV1"
	NotLinux    actuals.Reason = "NotLinux"
)

// Reasons returns each that a Failure can have.
func Reasons() []actuals.Reason {
	return []actuals.Reason{Refused, Unreachable, BadReply, LacksSeries, CgroupV1, NotLinux}
}

// Failure is why a node could not be checked through its kubelet.
type Failure struct {
	Reason actuals.Reason
	Err    error
}

func (f *Failure) Error() string { return f.Err.Error() }
func (f *Failure) Unwrap() error { return f.Err }

func failure(reason actuals.Reason, format string, args ...any) error {
	return &Failure{Reason: reason, Err: fmt.Errorf(format, args...)}
}

// ReasonOf returns the reason of an error from Check.
func ReasonOf(err error) actuals.Reason {
	if failed, isFailure := errors.AsType[*Failure](err); isFailure {
		return failed.Reason
	}
	if apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) {
		return Refused
	}
	return Unreachable
}

var errNoAddress = errors.New("the Node has no address")

// IsLasting reports whether an error from Check shows that kubelet is no source for its node, as opposed to one that has
// failed this time.
func IsLasting(err error) bool {
	reason := ReasonOf(err)
	return (reason != Unreachable && reason != BadReply) || errors.Is(err, errNoAddress)
}

// obstacleOn returns why a node's kubelet is not worth asking, or nil. A call to a node that is down would only wait.
func obstacleOn(node *corev1.Node) error {
	if system := node.Status.NodeInfo.OperatingSystem; system != "" && system != string(corev1.Linux) {
		return failure(NotLinux, "it runs %s, which has no cgroups", system)
	}
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionUnknown {
			return failure(Unreachable, "its kubelet has stopped reporting to the API server")
		}
	}
	return nil
}
