// Package units writes amounts for people: CPU in millicores and memory in Mi, so that they compare at a glance.
package units

import (
	"fmt"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
)

const (
	// Three decimals of a Mi tell one page from the next, and seven one byte from the next.
	pageDecimals = 3
	byteDecimals = 7
)

// CPU returns an amount in millicores.
func CPU(amount actuals.Millicores) string { return fmt.Sprintf("%dm", amount) }

// Memory returns an amount in Mi, exact to the page.
func Memory(amount actuals.Bytes) string { return amount.InMi(pageDecimals) }

// Usage returns an amount in Mi, as exact as a figure that keeps moving deserves.
func Usage(amount actuals.Bytes) string { return amount.Approx() }

// Value returns a request or limit, or "-" for one that is absent.
func Value[T actuals.Unit](value actuals.Value[T], format func(T) string) string {
	if amount, ok := value.Get(); ok {
		return format(amount)
	}
	if value.IsAbsent() {
		return "-"
	}
	return value.String()
}

// Setting returns a value in its unit, or "-" for one that is absent.
func Setting(value report.Value) string { return inUnit(value, Memory) }

func inUnit(value report.Value, memory func(actuals.Bytes) string) string {
	switch {
	case value.CPUs != "":
		return value.CPUs
	case !value.CPU.IsAbsent():
		return Value(value.CPU, CPU)
	default:
		return Value(value.Memory, memory)
	}
}

// Compared returns a finding's expected and actual values, with digits enough to tell them apart.
func Compared(finding report.Finding) (expected, actual string) {
	values := finding.Values
	if values == (report.Comparison{}) {
		// The finding has no values, or comes from an agent of the first release, which gives them only as text.
		return finding.Expected, finding.Actual
	}
	if within := finding.ActualRange; within != nil {
		return Setting(values.Expected), fmt.Sprintf("%d-%s", within.Min, CPU(within.Max))
	}
	for decimals := pageDecimals; ; decimals++ {
		format := func(amount actuals.Bytes) string { return amount.InMi(decimals) }
		expected = inUnit(values.Expected, format)
		actual = inUnit(values.Actual, format)
		if expected != actual || decimals == byteDecimals {
			return expected, actual
		}
	}
}

// Count returns a number with its noun: "1 pod", "2 pods".
func Count[N int | int32 | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Percent returns a part of 1 in whole percent.
func Percent(part float64) string { return fmt.Sprintf("%.0f%%", 100*part) }

// Share returns a part of 1 in percent with one decimal, as a container's share of a node can be small.
func Share(part float64) string { return fmt.Sprintf("%.1f%%", 100*part) }
