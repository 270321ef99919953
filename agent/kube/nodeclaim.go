package kube

import (
	"context"
	"encoding/json"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// IsDrifted reports whether Karpenter wants to replace the node of a NodeClaim, which is the only place where that shows.
// https://github.com/kubernetes-sigs/karpenter/blob/v1.15.2/pkg/controllers/nodeclaim/disruption/drift.go
func (c *Client) IsDrifted(ctx context.Context, nodeClaim string) (bool, error) {
	// With a resource version, the API server answers from its cache.
	request := c.rest.Get().AbsPath("/apis/karpenter.sh/v1").Resource("nodeclaims").Name(nodeClaim).Param("resourceVersion", "0")
	result := request.SetHeader("Accept", runtime.ContentTypeJSON).MaxRetries(0).Do(ctx)
	if err := result.Error(); err != nil {
		return false, c.explain(err)
	}
	var claim struct {
		Status struct {
			Conditions []metav1.Condition `json:"conditions"`
		} `json:"status"`
	}
	data, _ := result.Raw()
	if err := json.Unmarshal(data, &claim); err != nil {
		return false, fmt.Errorf("NodeClaim %s: %w", nodeClaim, err)
	}
	return meta.IsStatusConditionTrue(claim.Status.Conditions, "Drifted"), nil
}
