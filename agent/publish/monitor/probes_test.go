package monitor

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kube-actuary/actuary/agent/act/hold"
	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/observation"
	"github.com/kube-actuary/actuary/agent/track"
)

type unwritten struct{ since time.Time }

func (*unwritten) Pending() int              { return 0 }
func (u *unwritten) BadNewsSince() time.Time { return u.since }

func TestReadinessIsTheHeartbeat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := New(10*time.Second, []actuals.Layer{actuals.LayerAPI})
		badNews := &unwritten{since: time.Now()}
		m.FollowConditions(badNews)
		expect := func(after time.Duration, outage error, want bool) {
			t.Helper()
			time.Sleep(after)
			m.Turned(&observation.Reading{Errors: map[actuals.Layer]error{actuals.LayerAPI: outage}}, 0, 0)
			if err := m.ready(); (err == nil) != want {
				t.Fatalf("got %v, want ready to be %t", err, want)
			}
		}
		m.Delivered(&track.Result{State: actuals.Drift}, track.Changes{}, hold.Status{})
		expect(0, nil, false)
		badNews.since = time.Time{}
		expect(0, nil, true)

		badNews.since = time.Now()
		expect(29*time.Second, nil, true)
		expect(time.Second, nil, false)
		badNews.since = time.Time{}
		expect(0, nil, true)

		expect(0, errors.New("429"), false)
		expect(time.Minute, nil, false)
		expect(settlesWithin, nil, true)

		time.Sleep(41 * time.Second)
		if m.ready() == nil || m.live() != nil {
			t.Error("a loop that is 31 s late should be alive, and not ready")
		}
	})
}
