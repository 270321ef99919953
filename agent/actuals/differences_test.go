package actuals_test

import (
	"errors"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/kube-actuary/actuary/agent/actuals"
)

func TestTheListOfDifferencesIsReadAsItWasWritten(t *testing.T) {
	// A message can quote kubelet or a pod, and so look like a list itself.
	text := rapid.OneOf(rapid.String(), rapid.Just("x\nDiffers: {\"values\":[]}"))
	rapid.Check(t, func(t *rapid.T) {
		values := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) actuals.Difference {
			return actuals.Difference{
				Container: text.Draw(t, "container"), Field: text.Draw(t, "field"), Expected: text.Draw(t, "expected"), Actual: text.Draw(t, "actual"),
				KnownWriter: text.Draw(t, "writer"), Flapping: rapid.Bool().Draw(t, "flapping"),
			}
		}), 0, 20).Draw(t, "values")
		words := text.Draw(t, "message")
		room := rapid.IntRange(100, 2000).Draw(t, "room")
		message := actuals.WithDifferences(words, values, room)
		read, err := actuals.ReadDifferences(message)
		if err != nil || len(read.Values)+read.Omitted != len(values) || !slices.Equal(read.Values, values[:len(read.Values)]) {
			t.Fatalf("%q gives %+v, %v", message, read, err)
		}
		if actuals.WithoutDifferences(message) != words || len(message) > len(words)+room {
			t.Fatalf("%q is not the words and a list of at most %d bytes", message, room)
		}
	})
}

func TestAMessageWithNoListIsNotTakenForAnEmptyOne(t *testing.T) {
	for _, message := range []string{"", "memory.limit is allocated as 64Mi, but the kernel has 256Mi", "text\nDiffers: {\"values\":[{"} {
		if _, err := actuals.ReadDifferences(message); !errors.Is(err, actuals.ErrNoDifferences) {
			t.Errorf("%q gives %v", message, err)
		}
	}
}
