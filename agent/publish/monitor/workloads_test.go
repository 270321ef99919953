package monitor

import (
	"testing"

	"github.com/kube-actuary/actuary/agent/report"
)

func TestOnlyAnOwnerThatCanExistNamesAWorkload(t *testing.T) {
	for owner, want := range map[report.Owner]bool{
		{Kind: "Rollout", Name: "web.v2"}:           true,
		{Kind: "Deployment", Name: "web; echo x #"}: false,
		{Kind: "Deployment", Name: "--help"}:        false,
		{Kind: "Job`id`", Name: "web"}:              false,
		{}:                                          false,
	} {
		if canExist(owner) != want {
			t.Errorf("%+v: want %t", owner, want)
		}
	}
}
