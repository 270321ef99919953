// Command podcgroups prints seeded random pods, each with the cgroup that kubelet's own code gives it.
//
// It is built once for each release of Kubernetes, against that release's pins: 1.33.mod and so on. The output is
// one JSON object a line, which test/differential reads.
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/kubernetes/pkg/apis/core"
	corev1conversion "k8s.io/kubernetes/pkg/apis/core/v1"
	podregistry "k8s.io/kubernetes/pkg/registry/core/pod"
)

// The kubelet's settings.
const (
	enforceCPULimits = true
	periodMicros     = 100_000
)

// memoryQoS says whether kubelet protects and throttles memory.
type memoryQoS bool

const (
	withoutMemoryQoS memoryQoS = false
	withMemoryQoS    memoryQoS = true
)

// line is one pod of the output. Zero is no limit.
type line struct {
	Spec     corev1.PodSpec     `json:"spec"`
	QOSClass corev1.PodQOSClass `json:"qosClass"`
	Shares   uint64             `json:"shares"`
	Quota    *int64             `json:"quota,omitempty"`
	Memory   *int64             `json:"memory,omitempty"`
	// HugePages has limits by page size, both in bytes.
	HugePages map[int64]int64 `json:"hugePages,omitempty"`
	// MemoryQoS has the files that kubelet also writes if MemoryQoS is on.
	MemoryQoS map[string]string `json:"memoryQoS,omitempty"`
}

func main() {
	count := flag.Int("pods", 100, "how many pods to print")
	seed := flag.Uint64("seed", 1, "the seed of the random pods")
	flag.Parse()
	if err := printPods(*count, dice{rand.New(rand.NewPCG(*seed, 0))}); err != nil {
		log.Fatal(err)
	}
}

func printPods(count int, random dice) error {
	// About half of the pods are valid, so this many refusals in a row mean that none will be.
	const maxRefusals = 1000
	out := bufio.NewWriter(os.Stdout)
	encoder := json.NewEncoder(out)
	for printed, refusals := 0, 0; printed < count; {
		pod, err := admit(random.pod())
		if err != nil {
			if refusals++; refusals == maxRefusals {
				return fmt.Errorf("the API server refuses every pod: %w", err)
			}
			continue
		}
		if err := encoder.Encode(lineOf(pod)); err != nil {
			return err
		}
		printed++
		refusals = 0
	}
	return out.Flush()
}

// admit does what the API server does to a new pod: it sets defaults, gives it a QoS class and validates it.
func admit(pod *corev1.Pod) (*corev1.Pod, error) {
	ctx := context.Background()
	corev1conversion.SetObjectDefaults_Pod(pod)
	var internal core.Pod
	if err := corev1conversion.Convert_v1_Pod_To_core_Pod(pod, &internal, nil); err != nil {
		return nil, err
	}
	podregistry.Strategy.PrepareForCreate(ctx, &internal)
	if faults := podregistry.Strategy.Validate(ctx, &internal); len(faults) > 0 {
		return nil, faults[0]
	}
	var stored corev1.Pod
	if err := corev1conversion.Convert_core_Pod_To_v1_Pod(&internal, &stored, nil); err != nil {
		return nil, err
	}
	return sendToKubelet(&stored)
}

// sendToKubelet encodes and decodes a pod, which gives each quantity its canonical form. PodLimits would add
// the overhead to a pod-level "1.1Gi" in place, but not to the "1181116006400m" that kubelet gets.
func sendToKubelet(pod *corev1.Pod) (*corev1.Pod, error) {
	encoded, err := pod.Marshal()
	if err != nil {
		return nil, err
	}
	var received corev1.Pod
	return &received, received.Unmarshal(encoded)
}

func lineOf(pod *corev1.Pod) line {
	config := podCgroup(pod, withoutMemoryQoS)
	return line{
		Spec: corev1.PodSpec{
			InitContainers: sizesOnly(pod.Spec.InitContainers),
			Containers:     sizesOnly(pod.Spec.Containers),
			Resources:      pod.Spec.Resources,
			Overhead:       pod.Spec.Overhead,
		},
		QOSClass:  pod.Status.QOSClass,
		Shares:    *config.CPUShares,
		Quota:     config.CPUQuota,
		Memory:    config.Memory,
		HugePages: config.HugePageLimit,
		MemoryQoS: podCgroup(pod, withMemoryQoS).Unified,
	}
}

// sizesOnly drops the defaults that have no bearing on a cgroup.
func sizesOnly(containers []corev1.Container) []corev1.Container {
	var kept []corev1.Container
	for _, c := range containers {
		kept = append(kept, corev1.Container{Name: c.Name, RestartPolicy: c.RestartPolicy, Resources: c.Resources})
	}
	return kept
}
