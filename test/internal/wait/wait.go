// Package wait polls for a condition under a deadline.
package wait

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// ErrHopeless ends a wait at once, if a condition's error wraps it.
var ErrHopeless = errors.New("giving up")

// For calls condition until it returns nil. After timeout it returns the condition's last error.
func For(ctx context.Context, timeout time.Duration, what string, condition func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var last error
	// Short waits stay quick, and long ones do not load an emulated machine.
	for pause := 20 * time.Millisecond; ; pause = min(pause*3/2, 2*time.Second) {
		err := condition(ctx)
		if err == nil {
			return nil
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		if errors.Is(err, ErrHopeless) {
			return fmt.Errorf("waiting for %s: %w", what, err)
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("waited %s for %s: %w", timeout, what, last)
		case <-time.After(pause):
		}
	}
}
