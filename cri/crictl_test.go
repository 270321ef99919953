package cri_test

import (
	"encoding/json"
	"testing"

	"github.com/kube-actuary/actuary/cri"
)

// FuzzCrictl checks that what decodes as a container is written in a form that decodes to the same.
func FuzzCrictl(f *testing.F) {
	f.Add(`{"status": {"id": "a", "state": "CONTAINER_RUNNING", "resources": {"linux": {"cpuShares": "2", "cpuQuota": -1}}}}`)
	f.Add(`{"status": {"id": "a", "state": "CONTAINER_EXITED"}, "info": {"runtimeSpec": {"linux": {"resources": {"cpu": {"shares": 18446744073709551615}}}}}}`)
	f.Fuzz(func(t *testing.T, text string) {
		var first, second cri.Container
		if json.Unmarshal([]byte(text), &first) != nil || first.ID == "" {
			return
		}
		once, _ := json.Marshal(first)
		err := json.Unmarshal(once, &second)
		if twice, _ := json.Marshal(second); err != nil || string(once) != string(twice) {
			t.Errorf("%s became %s (%v)", once, twice, err)
		}
	})
}
