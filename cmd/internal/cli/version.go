package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/kube-actuary/actuary/cmd/internal/program"
)

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Example: "  actuary version",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			_, err := fmt.Fprintln(a.stdout, "actuary", program.Build())
			return err
		},
	}
}
