package serverclock

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"
)

// datedServer answers with a Date that is ahead of this machine's clock.
type datedServer struct{ ahead time.Duration }

func (s datedServer) RoundTrip(*http.Request) (*http.Response, error) {
	response := httptest.NewRecorder()
	response.Header().Set("Date", time.Now().Add(s.ahead).UTC().Format(http.TimeFormat))
	return response.Result(), nil
}

func TestTheClockFollowsTheServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var clock Clock
		for ahead, want := range map[time.Duration]time.Duration{time.Hour: time.Hour, -time.Hour: -time.Hour, -time.Second: 0} {
			response, err := clock.Wrap(datedServer{ahead}).RoundTrip(nil)
			if err != nil {
				t.Fatal(err)
			}
			_ = response.Body.Close()
			if got := time.Until(clock.Now()); got != want {
				t.Errorf("with a server that is %s ahead, the clock is %s ahead", ahead, got)
			}
		}
	})
}
