//go:build !linux

package writes

import "errors"

// Watch fails, as only Linux has cgroups.
func Watch(string) (*Log, error) { return nil, errors.ErrUnsupported }
