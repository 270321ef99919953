package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/kube-actuary/actuary/agent"
	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/snapshot"
	"github.com/kube-actuary/actuary/cmd/internal/units"
)

type snapshotFlags struct {
	nodeFlags
	file      string
	anonymize bool
}

func (a *app) snapshotCommand() *cobra.Command {
	var f snapshotFlags
	cmd := &cobra.Command{
		Use:   "snapshot -f FILE",
		Short: "Record a node, for verify --snapshot or a bug report",
		Long: `Record a node's pods, the runtime's records and the cgroups as a .tar.gz that only you can read.

It holds no environment, command, image, mount or foreign annotation. It does hold the names, labels and owners of
all the node's pods, unless you pass --anonymize. The exit status is 2 if the pods or the cgroups could not be read.

As "kubectl actuary", or with --remote, it asks the agent on the node that --node names, which needs the Role actuary-diagnose.`,
		Example: `  kubectl actuary snapshot --node node-1 --anonymize -f node.tar.gz
  sudo actuary snapshot -f node.tar.gz`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.snapshot(cmd.Context(), &f) },
	}
	f.register(a, cmd)
	cmd.Flags().StringVarP(&f.file, "file", "f", "", "where to write it; - is standard output")
	cmd.Flags().BoolVar(&f.anonymize, "anonymize", false, "replace names, labels and owners, in a way that gives the same findings")
	return cmd
}

func (a *app) snapshot(ctx context.Context, f *snapshotFlags) error {
	switch {
	case f.file == "":
		return errors.New("say where to write the snapshot: -f FILE, or -f - for standard output")
	case f.file == "-" && a.isTerminal():
		return errors.New("a snapshot is binary: redirect standard output")
	case f.asksCluster() && f.node.Name == "":
		return errors.New("a snapshot is of one node: name it with --node, or pass --remote=false to record this machine")
	}
	archive, recorded, err := a.record(ctx, &f.nodeFlags)
	if err != nil {
		return err
	}
	if f.anonymize {
		var anonymous bytes.Buffer
		if err := snapshot.Anonymize(bytes.NewReader(archive), &anonymous); err != nil {
			return err
		}
		archive = anonymous.Bytes()
	}
	if f.file == "-" {
		_, err = a.stdout.Write(archive)
	} else {
		err = writeNew(f.file, archive)
	}
	if err != nil {
		return err
	}
	a.warnUnreadable(recorded)
	if recorded.HistoryError != "" {
		a.warn("the history is left out: " + recorded.HistoryError)
	}
	a.warn(fmt.Sprintf("recorded %s of node %s", units.Count(len(recorded.Pods), "pod"), recorded.Node))
	if recorded.State == actuals.Unknown {
		return exitUnknown
	}
	return nil
}

// record returns a snapshot, and the report on it.
func (a *app) record(ctx context.Context, f *nodeFlags) ([]byte, *report.Report, error) {
	if !f.asksCluster() {
		var archive bytes.Buffer
		recorded, err := agent.Record(ctx, a.thisNode(f), &archive)
		return archive.Bytes(), recorded, err
	}
	connection, err := a.cluster()
	if err != nil {
		return nil, nil, err
	}
	archive, err := connection.Snapshot(ctx, f.node.Name)
	if err != nil {
		return nil, nil, err
	}
	recorded, err := agent.CheckRecording(agent.Recording{Path: "from the agent", Archive: bytes.NewReader(archive)})
	return archive, recorded, err
}

// writeNew does not replace a file: an earlier snapshot may be the only record of a fault that has gone.
func writeNew(path string, data []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, os.ErrExist) {
		return fmt.Errorf("%s exists: remove it, or choose another name", path)
	}
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err = errors.Join(err, file.Close()); err != nil {
		_ = os.Remove(path)
	}
	return err
}
