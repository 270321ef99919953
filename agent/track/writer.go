package track

import (
	"time"

	"github.com/kube-actuary/actuary/agent/observe/writes"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/verify"
)

// WriteLog knows who last wrote each setting of a cgroup.
type WriteLog interface {
	Last(group string, field report.Field) (writes.Write, bool)
}

// longestReading is how long before its verdict a cgroup may have been read.
const longestReading = 3 * time.Second

// writeSince returns the last write to a field of a cgroup, unless a verdict of some time already had its value.
func (p pass) writeSince(group string, field report.Field, judgedAt time.Time) (writes.Write, bool) {
	if p.options.Writes == nil {
		return writes.Write{}, false
	}
	write, isKnown := p.options.Writes.Last(group, field)
	if !isKnown || write.At.Before(judgedAt.Add(-longestReading)) {
		return writes.Write{}, false
	}
	if write.Writer.Pod != "" {
		write.Writer.Pod = p.nameOf(write.Writer.Pod)
	}
	return write, true
}

func (p pass) lastLimitWrite(group string, since time.Time) (verify.Write, bool) {
	write, wasWritten := p.writeSince(group, report.MemoryLimit, since)
	return verify.Write{Writer: write.Writer, Limit: write.MemoryLimit}, wasWritten
}

// nameOf returns NAMESPACE/NAME for the UID that kubelet knows a pod by, or else that UID.
func (p pass) nameOf(kubeletUID string) string {
	for _, pod := range p.pods {
		if ref := pod.layers.Ref(); pod.layers.KubeletUID == kubeletUID && ref.Name != "" {
			return ref.Namespace + "/" + ref.Name
		}
	}
	return kubeletUID
}

// writerOf returns who made a change to a cgroup since a verdict of some time. It is zero if writes are not watched.
func (p pass) writerOf(change report.Change, group *report.Cgroup, judgedAt time.Time) report.Writer {
	if p.options.Writes == nil || group == nil {
		return report.Writer{}
	}
	write, isKnown := p.writeSince(group.Path, change.Field, judgedAt)
	if !isKnown && change.NoResize {
		return verify.UnseenWriter()
	}
	return write.Writer
}
