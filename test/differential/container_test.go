package differential

import (
	"cmp"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

const (
	hugePages        corev1.ResourceName = "hugepages-2Mi"
	throttlingFactor                     = 0.9
)

// containerSettings returns what kubelet asks of the runtime for a container. Unlike a pod's settings these come
// from a model, as kubelet does not export its function. They only make the pod's surroundings right.
// https://github.com/kubernetes/kubernetes/blob/v1.37.2/pkg/kubelet/kuberuntime/kuberuntime_container_linux.go#L167
func (r release) containerSettings(pod generatedPod, own corev1.ResourceRequirements) settings {
	var inherited corev1.ResourceList
	if pod.Spec.Resources != nil {
		inherited = pod.Spec.Resources.Limits
	}
	cpuLimit := cmp.Or(own.Limits.Cpu().MilliValue(), inherited.Cpu().MilliValue())
	cpuRequest := cpuLimit
	if request, isSet := own.Requests[corev1.ResourceCPU]; isSet {
		cpuRequest = request.MilliValue()
	}
	hugePageLimit := inherited.Name(hugePages, resource.BinarySI).Value()
	if limit, isSet := own.Limits[hugePages]; isSet {
		hugePageLimit = limit.Value()
	}
	asked := settings{
		Shares:    sharesOf(cpuRequest),
		Memory:    cmp.Or(own.Limits.Memory().Value(), inherited.Memory().Value()),
		HugePages: map[int64]int64{hugePageBytes: hugePageLimit},
		MemoryQoS: r.containerProtection(pod.QOSClass, own.Requests.Memory().Value()),
	}
	if cpuLimit > 0 {
		asked.Quota = max(cpuLimit*periodMicros/1000, minQuotaMicros)
	}
	if high, isSet := r.containerMemoryHigh(own, inherited); isSet {
		asked.MemoryQoS[string(memoryHigh)] = strconv.FormatInt(high, 10)
	}
	return asked
}

const minQuotaMicros = 1000

func sharesOf(millicores int64) int64 { return min(max(millicores*1024/1000, 2), 262144) }

func (r release) containerProtection(class corev1.PodQOSClass, request int64) map[string]string {
	hasTiers := r.minor >= 36
	switch {
	case request == 0 && hasTiers:
		return map[string]string{string(memoryMin): "0", string(memoryLow): "0"}
	case request == 0:
		return map[string]string{}
	case hasTiers && class != corev1.PodQOSGuaranteed:
		return map[string]string{string(memoryLow): strconv.FormatInt(request, 10)}
	default:
		return map[string]string{string(memoryMin): strconv.FormatInt(request, 10)}
	}
}

func (r release) containerMemoryHigh(own corev1.ResourceRequirements, inherited corev1.ResourceList) (high int64, isSet bool) {
	request := own.Requests.Memory().Value()
	limit := own.Limits.Memory().Value()
	throttled := request != limit
	if r.minor >= 37 {
		leftToPod := limit == 0 && !inherited.Memory().IsZero()
		throttled = (throttled || request == 0) && !leftToPod
	}
	ceiling := cmp.Or(limit, allocatableBytes)
	high = wholePages(int64(float64(request) + (float64(ceiling)-float64(request))*throttlingFactor))
	return high, throttled && high > request
}
