package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/kube-actuary/actuary/agent/track/state"
	"github.com/kube-actuary/actuary/cmd/internal/program"
	"github.com/kube-actuary/actuary/cri"
	"github.com/kube-actuary/actuary/cri/reader"
)

// These commands do the two things that need root, in containers of their own, so that the agent does not.

func readerCommand() *cobra.Command {
	options := reader.Options{OwnUID: os.Getenv("POD_UID")}
	cmd := &cobra.Command{
		Use:   "cri-reader",
		Short: "Serve the agent the few reads of the container runtime that it needs, and refuse all else",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			program.Log(cmd.ErrOrStderr()).Info("starting", "listen", options.Listen, "reassert", options.Reassert)
			return reader.Serve(cmd.Context(), options)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&options.Listen, "listen", "/run/actuary/"+cri.ReaderSocketName, "the Unix socket to serve on")
	flags.StringVar(&options.Socket, "cri-socket", "", "the runtime's socket (default: the one under the host root that runs the pod $POD_UID)")
	flags.StringVar(&options.HostRoot, "host-root", "/host", "where the node's root directory is")
	flags.BoolVar(&options.Reassert, "reassert", false, "also pass on the update with no values that repairs a container")
	return cmd
}

func shareStateCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "share-state DIRECTORY",
		Short: "Open the agent's directory on the node, which belongs to root, to the group of this process",
		Args:  cobra.ExactArgs(1),
		Run: func(cmd *cobra.Command, args []string) {
			// A failure would keep the agent from starting, and it can check the node without its files.
			if err := state.Share(args[0]); err != nil {
				program.Log(cmd.ErrOrStderr()).Warn("cannot open the state directory to the agent", "directory", args[0], "error", err)
			}
		},
	}
}
