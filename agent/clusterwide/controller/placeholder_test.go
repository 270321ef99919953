package controller

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestAPlaceholderEndsByItselfUnlessItIsRenewed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		file := filepath.Join(t.TempDir(), "until")
		start := time.Now()
		write := func(text string) {
			if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
				t.Error(err)
			}
		}
		write(start.Add(20 * time.Minute).Format(time.RFC3339))
		time.AfterFunc(10*time.Minute, func() { write(start.Add(30 * time.Minute).Format(time.RFC3339)) })
		if err := sleepUntilTimeIn(t.Context(), file); err != nil || time.Since(start) != 30*time.Minute {
			t.Errorf("it ended after %s with %v", time.Since(start), err)
		}
		write("soon")
		if err := sleepUntilTimeIn(t.Context(), file); err == nil || !strings.Contains(err.Error(), "actuary/until") {
			t.Errorf("a damaged time gives %v", err)
		}
	})
}
