package cgroup

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// CPUReading is a cgroup's CPU counters at one time. It takes two to tell how the cgroup fares now. The zero CPUReading
// is one that was not made.
type CPUReading struct {
	At   time.Time
	Used Microseconds
	// Waiting is the time in which the cgroup had work to do and none of it ran, which is the "full" line of
	// cpu.pressure. The "some" line also counts threads that only wait for each other. Waiting is absent where the
	// kernel keeps no pressure, and before Linux 5.13.
	Waiting Setting[Microseconds]
	// ThrottledPeriods counts the Periods in which the cgroup ran out of quota.
	Periods, ThrottledPeriods int64
}

// CPUReadingsFile is in a snapshot and not in the kernel. It has two readings of a cgroup, one on each line.
const CPUReadingsFile = "cpu.readings"

// noWaiting stands for an absent Waiting in a CPUReadingsFile.
const noWaiting = -1

// FormatCPUReadings returns the content of a CPUReadingsFile. Each line has the Unix time, the time used and the time
// spent waiting, all in microseconds, and then the periods and the throttled periods.
func FormatCPUReadings(readings [2]CPUReading) string {
	var text strings.Builder
	for _, reading := range readings {
		waiting, hasPressure := reading.Waiting.Get()
		if !hasPressure {
			waiting = noWaiting
		}
		fmt.Fprintln(&text, reading.At.UnixMicro(), reading.Used, waiting, reading.Periods, reading.ThrottledPeriods)
	}
	return text.String()
}

// ParseCPUReadings undoes FormatCPUReadings.
func ParseCPUReadings(text string) (readings [2]CPUReading, err error) {
	// A later time could not be written as JSON.
	const lastTime = 1 << 57
	lines := strings.NewReader(text)
	for i := range readings {
		reading := &readings[i]
		var at int64
		var waiting Microseconds
		_, err := fmt.Fscanln(lines, &at, &reading.Used, &waiting, &reading.Periods, &reading.ThrottledPeriods)
		if err != nil || at > lastTime || min(at, int64(reading.Used), reading.Periods, reading.ThrottledPeriods) < 0 {
			return [2]CPUReading{}, fmt.Errorf("%.40q is not two lines of five counters", text)
		}
		reading.At = time.UnixMicro(at).UTC()
		if waiting > noWaiting {
			reading.Waiting = Number(waiting)
		}
	}
	return readings, nil
}

// ParseWaiting returns the total of the "full" line of cpu.pressure. That is absent if there is no such line.
// https://github.com/torvalds/linux/blob/v6.12/Documentation/accounting/psi.rst
func ParseWaiting(text string) (Setting[Microseconds], error) {
	_, full, hasFull := strings.Cut(text, "full ")
	if !hasFull {
		return Setting[Microseconds]{}, nil
	}
	_, total, _ := strings.Cut(full, "total=")
	n, err := strconv.ParseUint(strings.TrimSpace(total), 10, 63)
	if err != nil {
		return Setting[Microseconds]{}, fmt.Errorf("%.40q has no total", full)
	}
	return Number(Microseconds(n)), nil
}

// WithLeaf returns a container's reading, given the throttled periods of crun's leaf. Both cgroups have a quota, and
// the kernel counts a period for the one that runs out.
func (r CPUReading) WithLeaf(throttledInLeaf int64) CPUReading {
	r.ThrottledPeriods = max(r.ThrottledPeriods, throttledInLeaf)
	return r
}

// CPUInterval is the time between two readings. It has 30 of the usual periods.
const CPUInterval = 3 * time.Second
