package actuals

import (
	"cmp"
	"fmt"
	"regexp"

	"k8s.io/apimachinery/pkg/api/resource"
)

// Millicores is an amount of CPU. Its text form is a Kubernetes quantity.
type Millicores int64

// Quantity returns the amount as Kubernetes holds it.
func (m Millicores) Quantity() resource.Quantity {
	return *resource.NewMilliQuantity(int64(m), resource.DecimalSI)
}

func (m Millicores) String() string { return new(m.Quantity()).String() }

// MarshalText implements encoding.TextMarshaler.
func (m Millicores) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (m *Millicores) UnmarshalText(text []byte) (err error) {
	*m, err = parse[Millicores](string(text))
	return err
}

func (Millicores) scale() resource.Scale { return resource.Milli }

// Bytes is an amount of memory. Its text form is a Kubernetes quantity.
type Bytes int64

// Quantity returns the amount in whichever of the binary and decimal forms is shorter: 128Mi, but 100M.
func (b Bytes) Quantity() resource.Quantity {
	binary := resource.NewQuantity(int64(b), resource.BinarySI)
	decimal := resource.NewQuantity(int64(b), resource.DecimalSI)
	if len(decimal.String()) < len(binary.String()) {
		return *decimal
	}
	return *binary
}

func (b Bytes) String() string { return new(b.Quantity()).String() }

// MarshalText implements encoding.TextMarshaler.
func (b Bytes) MarshalText() ([]byte, error) { return []byte(b.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (b *Bytes) UnmarshalText(text []byte) (err error) {
	*b, err = parse[Bytes](string(text))
	return err
}

func (Bytes) scale() resource.Scale { return 0 }

// Unit is an amount of either resource.
type Unit interface {
	Millicores | Bytes
	fmt.Stringer
	scale() resource.Scale
}

// FromQuantity converts a quantity, rounding up as kubelet does.
func FromQuantity[T Unit](quantity resource.Quantity) T {
	return T(quantity.ScaledValue(T(0).scale()))
}

// sane leaves out numbers such as 1e-999999999, which would take minutes and gigabytes to parse.
var sane = regexp.MustCompile(`^[-+0-9.]{1,40}([A-Za-z]{0,2}|[eE][-+]?[0-9]{1,2})$`)

func parse[T Unit](text string) (T, error) {
	if !sane.MatchString(text) {
		return 0, fmt.Errorf("%.40q is not a quantity", text)
	}
	quantity, err := resource.ParseQuantity(text)
	if err != nil {
		return 0, fmt.Errorf("%q is not a quantity: %w", text, err)
	}
	return FromQuantity[T](quantity), nil
}

type valueKind uint8

const (
	absent valueKind = iota
	finite
	unlimited
)

const unlimitedText = "unlimited"

// Value is a request or a limit: an amount, or unlimited. The zero Value is absent: not set, or not known.
type Value[T Unit] struct {
	amount T
	kind   valueKind
}

// Of returns the Value of an amount.
func Of[T Unit](amount T) Value[T] { return Value[T]{amount: amount, kind: finite} }

// Unlimited returns the Value of a limit that is known not to be there.
func Unlimited[T Unit]() Value[T] { return Value[T]{kind: unlimited} }

// Get returns the amount, or 0 and false if the value is absent or unlimited.
func (v Value[T]) Get() (T, bool) { return v.amount, v.kind == finite }

// IsUnlimited reports whether the value is unlimited.
func (v Value[T]) IsUnlimited() bool { return v.kind == unlimited }

// IsAbsent reports whether the value is not set, or not known.
func (v Value[T]) IsAbsent() bool { return v.kind == absent }

// Less reports whether v is below other. Every amount is below unlimited; an absent value is not comparable.
func (v Value[T]) Less(other Value[T]) bool {
	if v.kind != finite {
		return false
	}
	return other.kind == unlimited || (other.kind == finite && v.amount < other.amount)
}

// Equal reports whether the values are the same.
func (v Value[T]) Equal(other Value[T]) bool { return v == other }

// String returns a Kubernetes quantity, "unlimited", or "" for an absent value.
func (v Value[T]) String() string {
	switch v.kind {
	case finite:
		return v.amount.String()
	case unlimited:
		return unlimitedText
	default:
		return ""
	}
}

// MarshalText implements encoding.TextMarshaler.
func (v Value[T]) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (v *Value[T]) UnmarshalText(text []byte) error {
	switch string(text) {
	case "":
		*v = Value[T]{}
	case unlimitedText:
		*v = Unlimited[T]()
	default:
		amount, err := parse[T](string(text))
		if err != nil {
			return err
		}
		*v = Of(amount)
	}
	return nil
}

// Lower returns the lower of two limits. A limit that is not known stays so.
func (v Value[T]) Lower(outer Value[T]) Value[T] {
	if outer.Less(v) {
		return outer
	}
	return v
}

// Lower applies outer limits to inner ones.
func (v Values) Lower(outer Values) Values {
	return Values{CPU: v.CPU.Lower(outer.CPU), Memory: v.Memory.Lower(outer.Memory)}
}

// Or takes from fallback what is absent.
func (v Values) Or(fallback Values) Values {
	return Values{CPU: cmp.Or(v.CPU, fallback.CPU), Memory: cmp.Or(v.Memory, fallback.Memory)}
}

// Amounts has zero for a value that is absent or unlimited.
func (v Values) Amounts() Amounts {
	cpu, _ := v.CPU.Get()
	memory, _ := v.Memory.Get()
	return Amounts{CPU: cpu, Memory: memory}
}
