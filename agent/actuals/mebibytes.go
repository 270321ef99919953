package actuals

import (
	"strconv"
	"strings"
)

// Mebibyte is what Kubernetes writes as Mi.
const Mebibyte Bytes = 1 << 20

// InMi writes the amount in Mi, to the nearest of some decimals and without zeros at the end: 64Mi, or 95.4Mi.
func (b Bytes) InMi(decimals int) string {
	text := strconv.FormatFloat(float64(b)/float64(Mebibyte), 'f', decimals, 64)
	if decimals > 0 {
		text = strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
	}
	return text + "Mi"
}

// Approx writes the amount in Mi, as exactly as a figure that keeps moving deserves.
func (b Bytes) Approx() string { return b.InMi(1) }
