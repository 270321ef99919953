package snapshot

import (
	"bytes"
	"encoding/json"
	"errors"

	"k8s.io/apimachinery/pkg/api/resource"
)

// The arithmetic of Kubernetes quantities is exact, so 1e-999999999 alone takes minutes and gigabytes.
const (
	maxExponentDigits = 2
	maxDigits         = 100
)

// decodeObject is json.Unmarshal that refuses such quantities. The same text is harmless in a label, and only
// decoding tells which it is. So it is first decoded from a copy in which no quantity would parse with it.
func decodeObject[T any](raw []byte, into *T) error {
	var err error
	if spoilt, found := spoilHugeNumbers(raw); found {
		err = json.Unmarshal(spoilt, new(T))
	}
	if err == nil {
		err = json.Unmarshal(raw, into)
	}
	// The raw object is valid JSON, so only a spoilt number breaks the syntax.
	_, isBareNumber := errors.AsType[*json.SyntaxError](err)
	if isBareNumber || errors.Is(err, resource.ErrFormatWrong) || errors.Is(err, resource.ErrNumeric) || errors.Is(err, resource.ErrSuffix) {
		return errors.New("it has a quantity that is not like 500m or 128Mi, or is absurdly large or small")
	}
	return err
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
