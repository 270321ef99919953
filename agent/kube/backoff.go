package kube

import (
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
)

// The pause after a failed read doubles from the first to the longest. The jitter adds up to a fifth.
const (
	firstPause   = time.Second
	longestPause = time.Minute
	pauseJitter  = 0.2
)

// backoff keeps an agent from adding to the load of an API server that fails. The zero backoff has seen no failure.
type backoff struct {
	// failure is that of the last read, and stands in for each read before retryAt.
	failure error
	retryAt time.Time
	pause   time.Duration
}

// check returns the last failure, if it is too early for another read.
func (b *backoff) check() error {
	if time.Now().Before(b.retryAt) {
		return b.failure
	}
	return nil
}

// failed starts the next pause. It is no shorter than a Retry-After, up to the longest.
func (b *backoff) failed(err error) {
	retryAfterSeconds, _ := apierrors.SuggestsClientDelay(err)
	b.pause = min(max(2*b.pause, firstPause, time.Duration(retryAfterSeconds)*time.Second), longestPause)
	b.retryAt = time.Now().Add(wait.Jitter(b.pause, pauseJitter))
	b.failure = err
}
