package snapshot

import (
	"bytes"
	"encoding/json"
	"errors"
)

// The arithmetic of Kubernetes quantities is exact, so 1e-999999999 alone takes minutes and gigabytes.
const (
	maxExponentDigits = 2
	maxDigits         = 100
)

// decodeObject is json.Unmarshal that refuses such quantities. The same text is harmless in a label, and only
// decoding tells which it is. So it is first decoded from a copy in which no quantity would parse with it.
func decodeObject[T any](raw []byte, into *T) error {
	if spoilt, found := spoilHugeNumbers(raw); found && json.Unmarshal(spoilt, new(T)) != nil {
		return errors.New("it is malformed, or has a quantity that is absurdly large or small")
	}
	return json.Unmarshal(raw, into)
}

func spoilHugeNumbers(raw []byte) (spoilt []byte, found bool) {
	for end := 0; end < len(raw); end++ {
		start := end
		for end < len(raw) && isDigit(raw[end]) {
			end++
		}
		digits := end - start
		isHugeExponent := digits > maxExponentDigits && isExponent(raw[:start])
		if digits > maxDigits || isHugeExponent {
			if !found {
				spoilt = bytes.Clone(raw)
				found = true
			}
			spoilt[start] = 'x'
		}
	}
	return spoilt, found
}

func isDigit(char byte) bool { return '0' <= char && char <= '9' }

// isExponent reports whether text ends in a number and an e. It passes over most of those in a hexadecimal ID.
func isExponent(text []byte) bool {
	text = bytes.TrimRight(text, "+-")
	if !bytes.HasSuffix(text, []byte("e")) && !bytes.HasSuffix(text, []byte("E")) {
		return false
	}
	text = bytes.TrimRight(text[:len(text)-1], "0123456789.+-")
	return len(text) == 0 || text[len(text)-1] < 'a' || text[len(text)-1] > 'z'
}
