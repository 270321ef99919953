package cgroup

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"k8s.io/utils/cpuset"
)

// Bytes is an amount of memory.
type Bytes int64

// Microseconds is an amount of CPU time.
type Microseconds int64

// Weight is a cpu.weight: 1 to 10000, or 0 in an idle cgroup.
type Weight int64

type settingKind uint8

const (
	absent settingKind = iota
	number
	keywordMax
)

// Setting is what an interface file holds: a number or "max". The zero Setting is a file that is not there.
type Setting[T ~int64] struct {
	value T
	kind  settingKind
}

// Number returns a Setting that holds value.
func Number[T ~int64](value T) Setting[T] { return Setting[T]{value: value, kind: number} }

// Max returns a Setting that holds "max".
func Max[T ~int64]() Setting[T] { return Setting[T]{kind: keywordMax} }

// Get returns the number, if the file holds one.
func (s Setting[T]) Get() (T, bool) { return s.value, s.kind == number }

// IsMax reports whether the file holds "max".
func (s Setting[T]) IsMax() bool { return s.kind == keywordMax }

// IsAbsent reports whether the file was not there, or could not be read.
func (s Setting[T]) IsAbsent() bool { return s.kind == absent }

// String returns the setting as the kernel prints it, or "" if it is absent.
func (s Setting[T]) String() string {
	switch s.kind {
	case number:
		return strconv.FormatInt(int64(s.value), 10)
	case keywordMax:
		return "max"
	default:
		return ""
	}
}

// ParseBytes parses the content of a memory file such as memory.max.
func ParseBytes(text string) (Setting[Bytes], error) {
	return parseLimit[Bytes](strings.TrimSpace(text), math.MaxInt64)
}

// Bandwidth is cpu.max: the cgroup may run for Quota in each Period.
type Bandwidth struct {
	Quota  Setting[Microseconds]
	Period Microseconds
}

// String returns the bandwidth as the kernel prints it, or "" if it is absent.
func (b Bandwidth) String() string {
	if b.Quota.IsAbsent() {
		return ""
	}
	return fmt.Sprintf("%s %d", b.Quota, b.Period)
}

// The kernel's own bounds. Holding recorded files to them keeps later arithmetic from overflowing.
const (
	maxWeight Weight       = 10_000
	minPeriod Microseconds = 1_000
	maxPeriod Microseconds = 1_000_000
	maxQuota  Microseconds = 1<<44 - 1
	maxCPUID               = 8191
)

func parseNumber[T ~int64](text string, lowest, highest T) (Setting[T], error) {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || T(n) < lowest || T(n) > highest {
		return Setting[T]{}, fmt.Errorf("%.40q is not a number from %d to %d", text, lowest, highest)
	}
	return Number(T(n)), nil
}

func parseLimit[T ~int64](text string, highest T) (Setting[T], error) {
	if text == "max" {
		return Max[T](), nil
	}
	return parseNumber(text, 0, highest)
}

// ParseWeight parses cpu.weight.
func ParseWeight(text string) (Setting[Weight], error) { return parseNumber(text, 0, maxWeight) }

// ParseBurst parses cpu.max.burst.
func ParseBurst(text string) (Setting[Microseconds], error) { return parseNumber(text, 0, maxQuota) }

// ParseBandwidth parses "QUOTA PERIOD", both in microseconds.
func ParseBandwidth(text string) (Bandwidth, error) {
	quotaText, periodText, found := strings.Cut(text, " ")
	if !found {
		return Bandwidth{}, fmt.Errorf("%.40q is not a quota and a period", text)
	}
	quota, err := parseLimit(quotaText, maxQuota)
	if err != nil {
		return Bandwidth{}, fmt.Errorf("quota: %w", err)
	}
	period, err := parseNumber(periodText, minPeriod, maxPeriod)
	if err != nil {
		return Bandwidth{}, fmt.Errorf("period: %w", err)
	}
	return Bandwidth{Quota: quota, Period: period.value}, nil
}

// ParseCPUs parses a list of CPUs such as "0-3,8". An empty list is the empty set.
func ParseCPUs(text string) (cpuset.CPUSet, error) {
	text = strings.TrimSpace(text)
	// The library expands each range, so their sum is bounded before it sees them.
	total := 0
	for part := range strings.SplitSeq(text, ",") {
		firstText, lastText, isRange := strings.Cut(part, "-")
		first, _ := strconv.Atoi(firstText)
		last, _ := strconv.Atoi(lastText)
		if isRange && first >= 0 && last > first {
			total += min(last-first, maxCPUID+1)
		}
		if total > maxCPUID {
			return cpuset.CPUSet{}, fmt.Errorf("%.40q lists more than %d CPUs", text, maxCPUID+1)
		}
	}
	cpus, err := cpuset.Parse(text)
	if err != nil {
		return cpuset.CPUSet{}, fmt.Errorf("%.40q is not a list of CPUs", text)
	}
	return cpus, nil
}

// ParseOccupancy parses cgroup.events.
func ParseOccupancy(text string) (Occupancy, error) {
	for line := range strings.Lines(text) {
		switch strings.TrimSpace(line) {
		case "populated 0":
			return Empty, nil
		case "populated 1":
			return Populated, nil
		}
	}
	return OccupancyUnknown, fmt.Errorf("%.40q does not say whether the cgroup is populated", text)
}
