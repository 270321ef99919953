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
	"github.com/kube-actuary/actuary/cmd/internal/units"
)

func (a *app) snapshotCommand() *cobra.Command {
	var node nodeFlags
	var remote remoteFlags
	var file string
	cmd := &cobra.Command{
		Use:   "snapshot -f FILE",
		Short: "Record this node, for verify --snapshot or a bug report",
		Long: `Record the node's pods, the runtime's records and the cgroups as a .tar.gz.

It holds names, labels and sizes, but no environment, command, image, mount or foreign annotation.
The exit status is 2 if the pods or the cgroups could not be read.`,
		Example: `  sudo actuary snapshot -f node.tar.gz
  kubectl exec -n actuary AGENT_POD -- actuary snapshot -f - > node.tar.gz`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if remote.applies(&node) {
				return a.errSnapshotInAgent(cmd.Context(), &remote, node.node.Name)
			}
			return a.snapshot(cmd.Context(), node.resolve(a.credentials.OnNode), file)
		},
	}
	node.register(cmd)
	remote.register(cmd, a.isRemote())
	cmd.Flags().StringVarP(&file, "file", "f", "", "where to write it; - is standard output")
	return cmd
}

func (a *app) errSnapshotInAgent(ctx context.Context, remote *remoteFlags, node string) error {
	if node == "" {
		return errors.New("a snapshot is made on the node: name one with --node, to be shown the command")
	}
	connection, err := a.cluster(remote.agentNamespace)
	if err != nil {
		return err
	}
	return errRunInAgent(ctx, connection, node, "", "snapshot -f - > node.tar.gz")
}

func (a *app) snapshot(ctx context.Context, node agent.Node, file string) error {
	if file == "" {
		return errors.New("say where to write the snapshot: -f FILE, or -f - for standard output")
	}
	if file == "-" && a.isTerminal() {
		return errors.New("a snapshot is binary: redirect standard output, and use kubectl exec without -t")
	}
	var archive bytes.Buffer
	recorded, err := agent.Record(ctx, node, &archive)
	if err != nil {
		return err
	}
	if file == "-" {
		_, err = archive.WriteTo(a.stdout)
	} else {
		err = writeNew(file, archive.Bytes())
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
		a.exitWith(actuals.Unknown)
	}
	return nil
}

// writeNew does not replace a file: an earlier snapshot may be the only record of a fault that has gone.
func writeNew(path string, data []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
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
