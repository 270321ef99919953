package report

import "time"

// CPUReading is a cgroup's CPU counters at one time. It takes two to tell how the cgroup fares now.
type CPUReading struct {
	At               time.Time `json:"at"`
	UsedMicroseconds int64     `json:"usedMicroseconds"`
	// WaitingMicroseconds is the time in which the cgroup had work to do and none of it ran, for want of quota or of a
	// free CPU. It means nothing unless HasPressure says that the kernel counts it.
	WaitingMicroseconds int64 `json:"waitingMicroseconds"`
	HasPressure         bool  `json:"hasPressure"`
	// ThrottledPeriods counts the Periods in which the cgroup ran out of quota.
	Periods          int64 `json:"periods"`
	ThrottledPeriods int64 `json:"throttledPeriods"`
}
