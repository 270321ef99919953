package resize

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// final is an error that waiting does not cure.
type final struct{ error }

func (f final) Unwrap() error { return f.error }

var (
	errTimedOut    = errors.New("the time ran out")
	errInterrupted = errors.New("interrupted")
)

// poll calls check, ever less often, until it returns nil or a final error. Any other error says what is being waited for.
func (r *Resizer) poll(ctx context.Context, subject string, check func(context.Context) error) error {
	// A check that has begun gets its answer, so only the pauses go by this.
	waiting, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	pauses := wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Cap: time.Second, Steps: math.MaxInt}
	var last error
	err := pauses.DelayFunc().Until(waiting, true, true, func(context.Context) (bool, error) {
		last = check(ctx)
		if _, isFinal := errors.AsType[final](last); last == nil || isFinal {
			return true, nil
		}
		firstLine, _, _ := strings.Cut(last.Error(), "\n")
		r.Progress(subject + ": " + firstLine)
		return false, nil
	})
	switch {
	case err == nil:
		return last
	case ctx.Err() != nil:
		return errInterrupted
	default:
		return fmt.Errorf("%w after %s: %w", errTimedOut, r.Timeout, last)
	}
}
