// Package events tells a pod's owner, through Kubernetes Events, what was found and what was done.
package events

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kube-actuary/actuary/agent/kube"
	"github.com/kube-actuary/actuary/agent/observation"
)

const (
	component = "actuary"
	burst     = 10
	every     = 2 * time.Second
	// tries outlast an outage of a minute.
	tries = 7
	// maxMessage is in characters, and keeps a message within the API's 1,024 bytes for all but exotic text.
	maxMessage = 1000
)

// Creator creates Events.
type Creator interface {
	CreateEvent(ctx context.Context, event *corev1.Event) error
}

// queuedEvent is an Event that has yet to be sent.
type queuedEvent struct {
	*corev1.Event
	// isRecurrence says that an Event which already has this name is about an earlier time, so this one needs another.
	isRecurrence bool
}

// Recorder sends Events in the background. A nil Recorder drops them.
//
// client-go's recorder is not used: it folds similar Events into one by patching, which needs more rights.
type Recorder struct {
	creator Creator
	node    string
	log     *slog.Logger
	queue   queue
	backoff *kube.Backoff
	// toldKills has when each kind of OOM kill last got an Event. Only RecordChanges uses it.
	toldKills map[string]time.Time
}

// NewRecorder returns a Recorder that sends nothing until it is run.
func NewRecorder(creator Creator, node string, log *slog.Logger) *Recorder {
	return &Recorder{
		creator: creator, node: node, log: log, queue: queue{ready: make(chan struct{}, 1)}, backoff: kube.NewBackoff(),
		toldKills: map[string]time.Time{},
	}
}

// Record queues an Event of type Normal or Warning. It does not block.
func (r *Recorder) Record(pod observation.PodRef, eventType, reason, message string) {
	if r != nil && pod.Name != "" {
		r.queue.push(queuedEvent{Event: r.newEvent(pod, eventType, reason, message)})
	}
}

func (r *Recorder) newEvent(pod observation.PodRef, eventType, reason, message string) *corev1.Event {
	now := metav1.Now()
	return &corev1.Event{
		// The name is fixed here, so a retry after a lost answer cannot make a second Event.
		ObjectMeta:     metav1.ObjectMeta{Namespace: pod.Namespace, Name: randomName()},
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		Type:           eventType, Reason: reason, Message: fmt.Sprintf("%.*s", maxMessage, message),
		Source:         corev1.EventSource{Component: component, Host: r.node},
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
}

func randomName() string { return component + "." + strings.ToLower(rand.Text()) }

// Run sends Events until ctx ends.
func (r *Recorder) Run(ctx context.Context) {
	limiter := rate.NewLimiter(rate.Every(every), burst)
	failing := false
	for limiter.Wait(ctx) == nil {
		select {
		case <-ctx.Done():
		case <-r.queue.ready:
		}
		if event, found := r.queue.pop(); found {
			err := r.send(ctx, event)
			if err != nil && !failing && ctx.Err() == nil {
				r.log.Warn("dropping Events", "error", err)
			}
			failing = err != nil
		}
	}
}

func (r *Recorder) send(ctx context.Context, event queuedEvent) error {
	for try := 1; ; try++ {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Until(r.backoff.RetryAt())):
		}
		err := r.creator.CreateEvent(ctx, event.Event)
		// At a later try, the Event that exists may be this very one, whose answer was lost.
		if apierrors.IsAlreadyExists(err) && event.isRecurrence && try == 1 {
			event.Name = randomName()
			err = r.creator.CreateEvent(ctx, event.Event)
		}
		switch {
		// The namespace may have gone with the pod.
		case err == nil, apierrors.IsAlreadyExists(err), apierrors.IsNotFound(err), apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
			r.backoff.Note(nil)
			return nil
		case apierrors.IsForbidden(err), apierrors.IsInvalid(err):
			return err
		}
		r.backoff.Note(err)
		if try == tries {
			return err
		}
	}
}
