package kube

import (
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
)

// get starts a read. With ConfineReads, a read of pods is made as the node's kubelet, which the API server lets see only that
// node's pods. The Node is read as the agent, so that agents stay out of the queue of kubelet's heartbeats.
// https://github.com/kubernetes/enhancements/tree/master/keps/sig-auth/5284-constrained-impersonation
func (c *Client) get(resource Resource) *rest.Request {
	request := c.rest.Get().Resource(string(resource)).MaxRetries(0)
	if c.ConfineReads && resource == Pods {
		request.SetHeader(transport.ImpersonateUserHeader, "system:node:"+c.node)
	}
	return request
}

// refusesImpersonation recognises the answer of an API server that has the gate ConstrainedImpersonation off. It then asks for
// the right to impersonate users without limit.
func refusesImpersonation(err error) bool {
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && apierrors.IsForbidden(err) && refusal.ErrStatus.Details != nil && refusal.ErrStatus.Details.Kind == "users"
}
