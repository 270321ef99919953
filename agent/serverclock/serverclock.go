// Package serverclock tells the time by the API server's clock, so that an expiry means the same to a writer and a reader
// whose own clocks are wrong.
package serverclock

import (
	"net/http"
	"sync/atomic"
	"time"
)

// resolution is that of the Date header, with a second for the answer to arrive.
const resolution = 2 * time.Second

// Clock follows the Date header of a client's answers. The zero Clock tells this machine's time until the first answer.
type Clock struct {
	// ahead is how many nanoseconds the server's clock is ahead of ours.
	ahead atomic.Int64
}

// Now returns the server's time, to within 2 s.
func (c *Clock) Now() time.Time { return c.At(time.Now()) }

// At returns what the server's clock showed at a time by ours.
func (c *Clock) At(ours time.Time) time.Time { return ours.Add(time.Duration(c.ahead.Load())) }

// Wrap is for rest.Config's method of that name.
func (c *Clock) Wrap(next http.RoundTripper) http.RoundTripper {
	return transport{clock: c, next: next}
}

type transport struct {
	clock *Clock
	next  http.RoundTripper
}

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
		t.clock.ahead.Store(int64(time.Until(date).Truncate(resolution)))
	}
	return response, nil
}

// WrappedRoundTripper lets client-go find the TLS configuration, which it needs to upgrade a connection.
func (t transport) WrappedRoundTripper() http.RoundTripper { return t.next }
