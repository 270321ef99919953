package check

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// ages tells how old the time stamps on pods are, whatever the node's clock says. It is believed only about what
// happened while nobody looked, so neither a jump nor a skew from the API server's clock ages a pod.
type ages struct {
	// born has the steady time of each stamp. asked has those that the present pass has asked about.
	born  map[stamp]time.Duration
	asked map[stamp]time.Duration
	// wall and steady are the time of the present pass, and looked is that of the last one that saw the pods.
	wall           time.Time
	steady, looked time.Duration
}

type stamp struct {
	pod types.UID
	at  int64
}

// begin starts a pass. steady is from the monotonic clock.
func (a *ages) begin(wall time.Time, steady time.Duration) {
	a.wall, a.steady, a.asked = wall.Round(0), steady, map[stamp]time.Duration{}
}

// of is verify.Options.Age.
func (a *ages) of(pod types.UID, at time.Time) time.Duration {
	// A pod with no stamp is as old as can be, and that must not overflow.
	const oldest = 10 * 365 * 24 * time.Hour
	key := stamp{pod, at.Unix()}
	born, known := a.born[key]
	if !known {
		born = a.steady - min(max(a.wall.Sub(at), 0), oldest)
		if a.born != nil {
			born = max(born, a.looked)
		}
	}
	a.asked[key] = born
	return a.steady - born
}

// end ends a pass that saw the pods. One that had them all forgets the other stamps.
func (a *ages) end(all bool) {
	if a.looked = a.steady; all || a.born == nil {
		a.born = a.asked
		return
	}
	for key, born := range a.asked {
		a.born[key] = born
	}
}
