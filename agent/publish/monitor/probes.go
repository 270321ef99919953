package monitor

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kube-actuary/actuary/agent/actuals"
)

const (
	// longestPass is more than a pass can take when every call in it runs into its deadline.
	longestPass = 4 * time.Minute
	// longestSilence is how long the agent may keep a fault to itself and stay Ready.
	longestSilence = 30 * time.Second
	// settlesWithin is how long a fault that began during an outage may take to be confirmed afterwards.
	settlesWithin = 5 * time.Second
)

// live fails only if the loop has stopped turning. A restart would not cure an outage of anything else.
func (m *Monitor) live() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.lateBy(longestPass)
}

func (m *Monitor) lateBy(allowed time.Duration) error {
	if idle := time.Since(m.lastTurn); idle > m.interval+allowed {
		return fmt.Errorf("the loop has not turned for %s", idle.Round(time.Second))
	}
	return nil
}

// ready is the agent's heartbeat. While it passes, everyone may believe the conditions of the node's pods, and a rollout goes on.
func (m *Monitor) ready() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	err := m.obstacle()
	m.wasReady = err == nil
	return err
}

func (m *Monitor) obstacle() error {
	switch {
	case m.outage != nil:
		return m.outage
	case m.report == nil:
		return errors.New("the first check is not finished")
	case time.Since(m.sightReturnedAt) < settlesWithin:
		return errors.New("the first check since an outage is not finished")
	case m.report.State == actuals.Unknown:
		return errors.New("the state is Unknown; the log says why")
	case slices.Contains(m.report.Unreadable, actuals.LayerKernel):
		return errors.New("some cgroups cannot be read or found; the log says which")
	case m.PublishFailure != nil && m.PublishFailure() != nil:
		return errors.New("the Node's annotations cannot be written; the log says why")
	case m.keepsBadNews():
		return errors.New("a pod's condition is wrong, and has not been written; the log says why")
	case m.hold.Err != nil:
		return errors.New("the hold is not up to date; the log says why")
	default:
		return m.lateBy(longestSilence)
	}
}

// keepsBadNews gives no time to an agent that is not Ready yet. What that has found may have been so for hours.
func (m *Monitor) keepsBadNews() bool {
	if m.conditions == nil {
		return false
	}
	since := m.conditions.BadNewsSince()
	return !since.IsZero() && (!m.wasReady || time.Since(since) >= longestSilence)
}
