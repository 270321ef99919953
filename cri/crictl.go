package cri

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// protoInt is an int64 as crictl prints one: in quotes, or bare in older releases.
type protoInt int64

func (n protoInt) MarshalJSON() ([]byte, error) { return fmt.Appendf(nil, `"%d"`, int64(n)), nil }

func (n *protoInt) UnmarshalJSON(data []byte) error {
	if string(data) == "null" {
		return nil
	}
	parsed, err := strconv.ParseInt(strings.Trim(string(data), `"`), 10, 64)
	if err != nil {
		return fmt.Errorf("%.40s is not a whole number", data)
	}
	*n = protoInt(parsed)
	return nil
}

type crictlResources struct {
	Shares      protoInt          `json:"cpuShares"`
	Quota       protoInt          `json:"cpuQuota"`
	Period      protoInt          `json:"cpuPeriod"`
	MemoryLimit protoInt          `json:"memoryLimitInBytes"`
	CPUs        string            `json:"cpusetCpus"`
	Unified     map[string]string `json:"unified,omitempty"`
}

type crictlContainer struct {
	Status struct {
		ID       string `json:"id"`
		Metadata struct {
			Name string `json:"name"`
		} `json:"metadata"`
		State     State             `json:"state"`
		Labels    map[string]string `json:"labels"`
		Resources struct {
			Linux *crictlResources `json:"linux"`
		} `json:"resources,omitzero"`
	} `json:"status"`
	Info verboseInfo `json:"info,omitzero"`
}

// UnmarshalJSON reads one object that `crictl inspect` printed.
func (c *Container) UnmarshalJSON(data []byte) error {
	var doc crictlContainer
	if err := json.Unmarshal(data, &doc); err != nil {
		return err
	}
	status := doc.Status
	if status.ID == "" || !strings.HasPrefix(string(status.State), "CONTAINER_") {
		return errors.New("not the output of `crictl inspect`: it has no status.id and status.state, which `crictl ps` leaves out")
	}
	*c = Container{ID: status.ID, Name: status.Metadata.Name, Pod: PodFromLabels(status.Labels), State: status.State}
	if r := status.Resources.Linux; r != nil {
		c.Record = Resources{
			Shares: Shares(r.Shares), Quota: Microseconds(r.Quota), Period: Microseconds(r.Period),
			MemoryLimit: Bytes(r.MemoryLimit), CPUs: r.CPUs, Unified: r.Unified,
		}.OrNil()
	}
	c.setVerbose(doc.Info)
	return nil
}

// MarshalJSON writes the fields of `crictl inspect` that a Container holds.
func (c Container) MarshalJSON() ([]byte, error) {
	doc := crictlContainer{Info: c.verbose()}
	status := &doc.Status
	status.ID = c.ID
	status.Metadata.Name = c.Name
	status.State = c.State
	status.Labels = c.Pod.Labels()
	if r := c.Record; r != nil {
		status.Resources.Linux = &crictlResources{
			Shares: protoInt(r.Shares), Quota: protoInt(r.Quota), Period: protoInt(r.Period),
			MemoryLimit: protoInt(r.MemoryLimit), CPUs: r.CPUs, Unified: r.Unified,
		}
	}
	return json.Marshal(doc)
}

type crictlSandbox struct {
	Status struct {
		ID          string            `json:"id"`
		Metadata    PodRef            `json:"metadata"`
		State       string            `json:"state"`
		CreatedAt   time.Time         `json:"createdAt"`
		Handler     string            `json:"runtimeHandler"`
		Annotations map[string]string `json:"annotations"`
	} `json:"status"`
}

// UnmarshalJSON reads one object that `crictl inspectp` printed.
func (s *Sandbox) UnmarshalJSON(data []byte) error {
	var doc crictlSandbox
	if err := json.Unmarshal(data, &doc); err != nil {
		return err
	}
	status := doc.Status
	if status.ID == "" || !strings.HasPrefix(status.State, "SANDBOX_") {
		return errors.New("not the output of `crictl inspectp`: it has no status.id and status.state, which `crictl pods` leaves out")
	}
	*s = Sandbox{
		ID: status.ID, Pod: status.Metadata, Ready: status.State == stateSandboxReady,
		CreatedAt: status.CreatedAt, Handler: status.Handler, Source: status.Annotations[SourceAnnotation],
	}
	return nil
}

// MarshalJSON writes the fields of `crictl inspectp` that a Sandbox holds.
func (s Sandbox) MarshalJSON() ([]byte, error) {
	var doc crictlSandbox
	status := &doc.Status
	status.ID = s.ID
	status.Metadata = s.Pod
	status.CreatedAt = s.CreatedAt
	status.Handler = s.Handler
	status.Annotations = map[string]string{SourceAnnotation: s.Source}
	status.State = stateSandboxClosed
	if s.Ready {
		status.State = stateSandboxReady
	}
	return json.Marshal(doc)
}
