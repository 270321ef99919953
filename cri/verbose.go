package cri

import (
	"encoding/json"
	"math"

	specs "github.com/opencontainers/runtime-spec/specs-go"
)

// verboseInfo is the part of a container's verbose status that is kept. The rest, which includes the
// container's environment, is never decoded.
type verboseInfo struct {
	RuntimeType string `json:"runtimeType,omitempty"`
	Config      struct {
		Linux struct {
			Resources configResources `json:"resources,omitzero"`
		} `json:"linux,omitzero"`
	} `json:"config,omitzero"`
	RuntimeSpec struct {
		Linux struct {
			CgroupsPath string        `json:"cgroupsPath,omitempty"`
			Resources   *ociResources `json:"resources,omitempty"`
		} `json:"linux,omitzero"`
	} `json:"runtimeSpec,omitzero"`
}

// configResources is Resources as containerd prints kubelet's request to create the container.
type configResources struct {
	Shares      Shares            `json:"cpu_shares,omitempty"`
	Quota       Microseconds      `json:"cpu_quota,omitempty"`
	Period      Microseconds      `json:"cpu_period,omitempty"`
	MemoryLimit Bytes             `json:"memory_limit_in_bytes,omitempty"`
	CPUs        string            `json:"cpuset_cpus,omitempty"`
	Unified     map[string]string `json:"unified,omitempty"`
}

// ociResources is specs.LinuxResources without the device rules.
type ociResources struct {
	CPU     specs.LinuxCPU    `json:"cpu"`
	Memory  specs.LinuxMemory `json:"memory"`
	Unified map[string]string `json:"unified,omitempty"`
}

// verboseKey is where containerd and CRI-O put a verboseInfo in the info of a verbose status.
const verboseKey = "info"

// ParseVerbose takes what is kept of the info of a verbose status. CRI leaves its form to each runtime, so one that does
// not parse only goes unused.
func (c *Container) ParseVerbose(info map[string]string) {
	var parsed verboseInfo
	if json.Unmarshal([]byte(info[verboseKey]), &parsed) == nil {
		c.setVerbose(parsed)
	}
}

// Verbose is the inverse of ParseVerbose.
func (c Container) Verbose() (map[string]string, error) {
	encoded, err := json.Marshal(c.verbose())
	return map[string]string{verboseKey: string(encoded)}, err
}

func (c *Container) setVerbose(info verboseInfo) {
	c.RuntimeType = info.RuntimeType
	created := Resources(info.Config.Linux.Resources)
	c.CreationShares = created.Shares
	// Shares alone would read as a request with no limits.
	if created.Period > 0 || created.MemoryLimit > 0 || len(created.Unified) > 0 {
		c.Creation = &created
	}
	c.CgroupsPath = info.RuntimeSpec.Linux.CgroupsPath
	if oci := info.RuntimeSpec.Linux.Resources; oci != nil {
		c.Spec = Resources{
			Shares:      fromOCI[Shares](oci.CPU.Shares),
			Quota:       fromOCI[Microseconds](oci.CPU.Quota),
			Period:      fromOCI[Microseconds](oci.CPU.Period),
			MemoryLimit: fromOCI[Bytes](oci.Memory.Limit),
			CPUs:        oci.CPU.Cpus,
			Unified:     oci.Unified,
		}.OrNil()
	}
}

func (c Container) verbose() verboseInfo {
	info := verboseInfo{RuntimeType: c.RuntimeType}
	if c.Creation != nil {
		info.Config.Linux.Resources = configResources(*c.Creation)
	}
	info.Config.Linux.Resources.Shares = c.CreationShares
	info.RuntimeSpec.Linux.CgroupsPath = c.CgroupsPath
	if r := c.Spec; r != nil {
		info.RuntimeSpec.Linux.Resources = &ociResources{
			CPU: specs.LinuxCPU{
				Shares: toOCI[uint64](r.Shares), Quota: toOCI[int64](r.Quota), Period: toOCI[uint64](r.Period), Cpus: r.CPUs,
			},
			Memory:  specs.LinuxMemory{Limit: toOCI[int64](r.MemoryLimit)},
			Unified: r.Unified,
		}
	}
	return info
}

func fromOCI[T ~int64, OCI int64 | uint64](value *OCI) T {
	if value == nil {
		return 0
	}
	return T(min(*value, math.MaxInt64))
}

func toOCI[OCI int64 | uint64, T ~int64](value T) *OCI {
	if value == 0 {
		return nil
	}
	return new(OCI(value))
}
