package cadvisor

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net/http"
	"path"
	"strings"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// The limits on a reply. That of a node with 110 pods has about 6 MiB and 330 cgroups, and no line reaches 1 KiB.
const (
	largestReply = 64 << 20
	mostCgroups  = 10_000
	longestPath  = 1024
	deepestPath  = 32
)

// series is one of cAdvisor's that is read.
// https://github.com/google/cadvisor/blob/v0.52.1/metrics/prometheus.go
type series int

const (
	// cAdvisor reads these from the cgroup's files for each request: see containerDataToContainerInfo in
	// https://github.com/google/cadvisor/blob/v0.52.1/manager/manager.go. That holds for kubelet 1.33 to 1.38.
	cpuPeriod series = iota
	cpuQuota
	cpuShares
	memoryLimit
	// lastSeen is the node's time of the request.
	lastSeen
	// The rest are from its last sample of the cgroup.
	processes
	memoryUsage
	memoryCache
	activeFile
	inactiveFile
	cpuUsed
	cpuStalled
	periods
	throttledPeriods
	seriesCount
)

var seriesByName = map[string]series{
	"container_spec_cpu_period":                    cpuPeriod,
	"container_spec_cpu_quota":                     cpuQuota,
	"container_spec_cpu_shares":                    cpuShares,
	"container_spec_memory_limit_bytes":            memoryLimit,
	"container_last_seen":                          lastSeen,
	"container_processes":                          processes,
	"container_memory_usage_bytes":                 memoryUsage,
	"container_memory_cache":                       memoryCache,
	"container_memory_total_active_file_bytes":     activeFile,
	"container_memory_total_inactive_file_bytes":   inactiveFile,
	"container_cpu_usage_seconds_total":            cpuUsed,
	"container_pressure_cpu_stalled_seconds_total": cpuStalled,
	"container_cpu_cfs_periods_total":              periods,
	"container_cpu_cfs_throttled_periods_total":    throttledPeriods,
}

// sample is the value of one series. The zero sample is one that was not served.
type sample struct {
	value    float64
	isServed bool
	// unixMilli is by the node's clock.
	unixMilli int64
}

// samples is what was served for one cgroup.
type samples [seriesCount]sample

// metrics is a reply of /metrics/cadvisor, by the cgroup's path. Some containers have no other label that names them.
type metrics map[string]*samples

// parseMetrics gives the parser only the series that are used, and a few lines at a time. Whole replies would take it five
// times as long, and some hundred MiB for the nodes that are read at once.
func parseMetrics(reply io.ReadCloser) (metrics, error) {
	const batchSize = 16 << 10
	all := metrics{}
	parser := expfmt.NewTextParser(model.LegacyValidation)
	var batch bytes.Buffer
	lines := bufio.NewScanner(http.MaxBytesReader(nil, reply, largestReply))
	lines.Buffer(make([]byte, bufio.MaxScanTokenSize), 0)
	for lines.Scan() {
		name, _, _ := bytes.Cut(lines.Bytes(), []byte("{"))
		if _, isUsed := seriesByName[string(name)]; !isUsed {
			continue
		}
		if batch.Len() >= batchSize {
			if err := all.addBatch(&parser, &batch); err != nil {
				return nil, err
			}
		}
		writeWithOnlyID(&batch, name, lines.Bytes())
	}
	err := lines.Err()
	if _, isTooLarge := errors.AsType[*http.MaxBytesError](err); isTooLarge {
		return nil, failure(BadReply, "kubelet's metrics are larger than %d MiB", largestReply>>20)
	}
	if errors.Is(err, bufio.ErrTooLong) {
		return nil, failure(BadReply, "kubelet's metrics have a line of over %d KiB", bufio.MaxScanTokenSize>>10)
	}
	if err != nil {
		return nil, failure(Unreachable, "kubelet's metrics broke off: %w", err)
	}
	return all, all.addBatch(&parser, &batch)
}

// writeWithOnlyID leaves out the five labels that are not used, where that is simple. They are half of the parser's work.
func writeWithOnlyID(batch *bytes.Buffer, name, line []byte) {
	_, fromID, hasID := bytes.Cut(line, []byte(`,id="`))
	id, rest, _ := bytes.Cut(fromID, []byte(`"`))
	end := bytes.LastIndexByte(rest, '}')
	if hasID && end >= 0 && bytes.IndexByte(id, '\\') < 0 {
		batch.Write(name)
		batch.WriteString(`{id="`)
		batch.Write(id)
		batch.WriteByte('"')
		line = rest[end:]
	}
	batch.Write(line)
	batch.WriteByte('\n')
}

// addBatch empties the batch.
func (m metrics) addBatch(parser *expfmt.TextParser, batch *bytes.Buffer) error {
	families, err := parser.TextToMetricFamilies(batch)
	if err != nil {
		return failure(BadReply, "kubelet's metrics are not in Prometheus' text format: %.200s", err)
	}
	for name, family := range families {
		for _, metric := range family.GetMetric() {
			if err := m.add(name, metric); err != nil {
				return err
			}
		}
	}
	return nil
}

func (m metrics) add(name string, metric *dto.Metric) error {
	// cAdvisor gives 0 for a limit above this, and no counter comes near it.
	const largestValue = 1 << 62
	// A later time could not be written as JSON.
	const timeBits = 47
	var id string
	for _, label := range metric.GetLabel() {
		if label.GetName() == "id" {
			id = label.GetValue()
		}
	}
	value := metric.GetUntyped().GetValue()
	if isAmount := value >= 0 && value <= largestValue; !isAmount || metric.GetTimestampMs()>>timeBits != 0 {
		return failure(BadReply, "kubelet gives %v at the time %d for %s", value, metric.GetTimestampMs(), name)
	}
	if m[id] == nil {
		if !path.IsAbs(id) || id != path.Clean(id) || len(id) > longestPath || strings.Count(id, "/") > deepestPath {
			// A container can make cgroups of any depth for itself, and a runtime that serves the series may name none.
			return nil
		}
		if len(m) == mostCgroups {
			return failure(BadReply, "kubelet's metrics have more than %d cgroups", mostCgroups)
		}
		m[id] = &samples{}
	}
	m[id][seriesByName[name]] = sample{value: value, isServed: true, unixMilli: metric.GetTimestampMs()}
	return nil
}
