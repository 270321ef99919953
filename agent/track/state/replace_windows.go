package state

import "errors"

// replace is never needed on Windows, where only the plugin runs.
func replace(string, Content) error { return errors.ErrUnsupported }
