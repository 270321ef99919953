package cli

import (
	"fmt"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kube-actuary/actuary/agent/actuals"
)

// valuesFlag is requests or limits, as `kubectl set resources` takes them. It refuses what Kubernetes would accept and
// nobody means, such as cpu=500M and memory=512m.
type valuesFlag struct {
	values *actuals.Values
	// takesZero is for requests. A limit of zero is no limit, and a resize cannot remove one.
	takesZero bool
}

func (valuesFlag) String() string { return "" }
func (valuesFlag) Type() string   { return "resources" }

func (f valuesFlag) Set(text string) error {
	for pair := range strings.SplitSeq(text, ",") {
		name, quantity, _ := strings.Cut(pair, "=")
		quantity = strings.TrimSpace(quantity)
		var err error
		switch strings.TrimSpace(name) {
		case "cpu":
			err = setOnce(&f.values.CPU, quantity, f.takesZero, cpuOf)
		case "memory":
			err = setOnce(&f.values.Memory, quantity, f.takesZero, memoryOf)
		default:
			err = fmt.Errorf("only cpu=QUANTITY and memory=QUANTITY can be resized, not %q", pair)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// amountAndUnit also bounds the digits, as a quantity with very many takes long to parse.
var amountAndUnit = regexp.MustCompile(`^([0-9]{1,19}(?:\.[0-9]{0,9})?|\.[0-9]{1,9}) *([A-Za-z]{0,12}|[eE][0-9]{1,2})$`)

func setOnce[T actuals.Unit](value *actuals.Value[T], text string, takesZero bool, parse func(amount, unit string) (T, error)) error {
	parts := amountAndUnit.FindStringSubmatch(text)
	if parts == nil {
		return fmt.Errorf("%.40q is not an amount, such as 500m for CPU or 512Mi for memory", text)
	}
	var amount T
	var err error
	isZero := strings.Trim(parts[1], "0.") == ""
	if !isZero {
		amount, err = parse(parts[1], parts[2])
	}
	switch {
	case err != nil:
		return err
	case isZero && !takesZero:
		return fmt.Errorf("a limit of %s is no limit, and a resize cannot remove one", text)
	case !value.IsAbsent() && *value != actuals.Of(amount):
		return fmt.Errorf("one resource is given as both %s and %s", value, amount)
	}
	*value = actuals.Of(amount)
	return nil
}

func cpuOf(amount, unit string) (actuals.Millicores, error) {
	const mostCPUs = 10_000
	quantity, err := resource.ParseQuantity(amount + unit)
	switch {
	case unit != "" && unit != "m":
		return 0, fmt.Errorf("CPU is given in whole CPUs or in thousandths, and not as %s%s: did you mean %sm?", amount, unit, amount)
	case err != nil || quantity.CmpInt64(mostCPUs) > 0:
		return 0, fmt.Errorf("%s%s is more than %d CPUs", amount, unit, mostCPUs)
	default:
		return actuals.FromQuantity[actuals.Millicores](quantity), nil
	}
}

func memoryOf(amount, unit string) (actuals.Bytes, error) {
	const pebibyte = 1 << 50
	meant := amount + "Mi"
	if unit != "" && strings.ContainsAny(unit[:1], "gGtT") {
		meant = amount + strings.ToUpper(unit[:1]) + "i"
	}
	quantity, err := resource.ParseQuantity(amount + unit)
	switch {
	case err != nil:
		return 0, fmt.Errorf("Kubernetes has no unit %s: did you mean %s?", unit, meant) //nolint:staticcheck // It is a name.
	case unit == "m":
		return 0, fmt.Errorf("%sm is thousandths of a byte: did you mean %s?", amount, meant)
	case quantity.CmpInt64(int64(actuals.Mebibyte)) < 0:
		return 0, fmt.Errorf("%s%s is less than 1Mi, in which no container runs: did you mean %s?", amount, unit, meant)
	case quantity.CmpInt64(pebibyte) > 0:
		return 0, fmt.Errorf("%s%s is more than 1Pi", amount, unit)
	default:
		return actuals.FromQuantity[actuals.Bytes](quantity), nil
	}
}
