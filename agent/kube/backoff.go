package kube

import (
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"
)

// The pause after a failure doubles from the first to the longest. The jitter adds up to a fifth, so that nodes which
// were hit together do not come back together.
const (
	firstPause   = time.Second
	longestPause = time.Minute
	pauseJitter  = 0.2
)

// Backoff keeps one kind of request from adding to the load of an API server that fails. It is not safe for concurrent use.
//
// The Client turns off client-go's own retries, which would send a request ten more times to a server that answers 429.
type Backoff struct {
	pauses workqueue.TypedRateLimiter[struct{}]
	// failure is that of the last request, and retryAt when the next may be made.
	failure error
	retryAt time.Time
}

// NewBackoff returns a Backoff that has seen no failure.
func NewBackoff() *Backoff {
	return &Backoff{pauses: workqueue.NewTypedItemExponentialFailureRateLimiter[struct{}](firstPause, longestPause)}
}

// Note takes the result of a request. A failure starts a pause, which is no shorter than its Retry-After, up to the longest.
func (b *Backoff) Note(err error) {
	b.failure = err
	if err == nil {
		b.pauses.Forget(struct{}{})
		b.retryAt = time.Time{}
		return
	}
	retryAfterSeconds, _ := apierrors.SuggestsClientDelay(err)
	pause := max(b.pauses.When(struct{}{}), min(time.Duration(retryAfterSeconds)*time.Second, longestPause))
	b.retryAt = time.Now().Add(wait.Jitter(pause, pauseJitter))
}

// Check returns the last failure, if it is too early for another request.
func (b *Backoff) Check() error {
	if time.Now().Before(b.retryAt) {
		return b.failure
	}
	return nil
}

// RetryAt returns when the pause ends, or zero if the last request worked.
func (b *Backoff) RetryAt() time.Time { return b.retryAt }

// Failures counts the requests that have failed in a row.
func (b *Backoff) Failures() int { return b.pauses.NumRequeues(struct{}{}) }
