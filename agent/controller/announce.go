package controller

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-actuary/actuary/agent/controller/plan"
)

// maxMessage is in characters, and keeps a message within the API's 1,024 bytes for all but exotic text.
const maxMessage = 900

// announcer tells of what the controller does, in its log and in Events on Nodes.
type announcer struct {
	client  *client
	config  Config
	failing bool
}

// announce does nothing if the message is empty. An Event that cannot be sent is dropped, as the log has it too.
func (a *announcer) announce(ctx context.Context, node *plan.Node, eventType, reason, message string) {
	if message == "" {
		return
	}
	if a.config.DryRun {
		message = "dry run: " + message
	}
	log := a.config.Log.Info
	if eventType == corev1.EventTypeWarning {
		log = a.config.Log.Warn
	}
	log(message, "node", node.Name, "reason", reason)

	now := metav1.Now()
	event := &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{GenerateName: component + "."},
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID},
		Type:           eventType, Reason: reason, Message: fmt.Sprintf("%.*s", maxMessage, message),
		Source:         corev1.EventSource{Component: component},
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
	// Events about objects that have no namespace go into the default one.
	err := a.client.Post().Namespace(metav1.NamespaceDefault).Resource("events").Body(event).Timeout(requestTimeout).Do(ctx).Error()
	if err != nil && !a.failing && ctx.Err() == nil {
		a.config.Log.Warn("dropping Events", "error", err)
	}
	a.failing = err != nil
}
