package condition

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kube-actuary/actuary/agent/actuals"
	"github.com/kube-actuary/actuary/agent/report"
	"github.com/kube-actuary/actuary/agent/track"
)

// server stands in for the API server, so that a test can take hours of a fake clock.
type server struct {
	*testing.T
	writer *Writer

	mu      sync.Mutex
	pods    map[string]*corev1.Pod
	version int
	tries   int
	// refuse returns the error for a write to a pod, if it is set.
	refuse func(name string) error
	// verdicts has what a check of each pod would find now. It finds nothing while isBlind.
	verdicts map[string]verdict
	isBlind  bool
}

// loop checks the stale pods at each turn, as the daemon does.
func (s *server) loop(ctx context.Context) {
	wait.UntilWithContext(ctx, func(context.Context) {
		for _, name := range s.writer.TakeStale() {
			s.mu.Lock()
			pod := s.pods[name]
			found := s.verdicts[name]
			isBlind := s.isBlind
			s.mu.Unlock()
			if !isBlind {
				s.judge(pod, found)
			}
		}
	}, turn)
}

const turn = 500 * time.Millisecond

func (s *server) judge(pod *corev1.Pod, v verdict) {
	s.writer.mu.Lock()
	defer s.writer.mu.Unlock()
	s.writer.set(pod, v, time.Now())
}

func (s *server) change(edit func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit()
}

func withServer(t *testing.T, mode Mode, test func(*server)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		s := &server{T: t, pods: map[string]*corev1.Pod{}, verdicts: map[string]verdict{}}
		s.writer = NewWriter(s, mode, slog.New(slog.DiscardHandler))
		go s.writer.Run(t.Context())
		go s.loop(t.Context())
		test(s)
	})
}

func (s *server) SetPodCondition(_ context.Context, name types.NamespacedName, _ types.UID, condition corev1.PodCondition) (string, error) {
	s.mu.Lock()
	s.tries++
	refuse := s.refuse
	s.mu.Unlock()
	if refuse != nil {
		if err := refuse(name.Name); err != nil {
			return "", err
		}
	}
	return s.edit(name.Name, func(pod *corev1.Pod) { pod.Status.Conditions = []corev1.PodCondition{condition} }).ResourceVersion, nil
}

// edit changes a pod, which it makes if there is none, and returns its new version.
func (s *server) edit(name string, change func(*corev1.Pod)) *corev1.Pod {
	s.mu.Lock()
	defer s.mu.Unlock()
	pod := s.pods[name].DeepCopy()
	if pod == nil {
		pod = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)}}
	}
	change(pod)
	s.version++
	pod.ResourceVersion = strconv.Itoa(s.version)
	s.pods[name] = pod
	return pod
}

func (s *server) at(name string, generation int64) *corev1.Pod {
	return s.edit(name, func(pod *corev1.Pod) { pod.Generation = generation })
}

// offer gives the writer a verdict on a pod's generation, and lets it write what it will at once.
func (s *server) offer(pod *corev1.Pod, v verdict) {
	v.generation = pod.Generation
	s.change(func() { s.verdicts[pod.Name] = v })
	s.judge(pod, v)
	synctest.Wait()
}

func (s *server) started() {
	s.writer.mu.Lock()
	defer s.writer.mu.Unlock()
	s.writer.hasStarted = true
}

func (s *server) setRefusal(refuse func(string) error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refuse = refuse
}

func (s *server) sleep(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (s *server) expectTries(least, most int) {
	s.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tries < least || s.tries > most {
		s.Fatalf("%d writes, want %d to %d", s.tries, least, most)
	}
}

func (s *server) expect(name string, status corev1.ConditionStatus, generation int64) corev1.PodCondition {
	s.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	conditions := s.pods[name].Status.Conditions
	if len(conditions) != 1 || conditions[0].Status != status || conditions[0].ObservedGeneration != generation {
		s.Fatalf("%s has %+v, want %s at generation %d", name, conditions, status, generation)
	}
	return conditions[0]
}

func healthy() verdict { return verdict{status: corev1.ConditionTrue, reason: "Enforced"} }
func blind() verdict {
	return verdict{status: corev1.ConditionUnknown, reason: "Unverifiable", hidden: containerDown}
}

func faulty(message string) verdict {
	return verdict{status: corev1.ConditionFalse, reason: string(actuals.KernelMismatch), message: message, alarms: "memory.limit"}
}

func TestAHealthyResizeCostsOneWriteAndAnUnresizedPodNone(t *testing.T) {
	withServer(t, Resized, func(s *server) {
		s.started()
		s.offer(s.at("web", 1), healthy())
		resized := s.at("web", 2)
		s.offer(resized, verdict{})
		s.expectTries(0, 0)
		s.offer(resized, healthy())
		first := s.expect("web", corev1.ConditionTrue, 2)

		// The watch has not yet delivered the write, and then it has.
		s.offer(resized, healthy())
		s.offer(s.at("web", 2), healthy())
		s.sleep(time.Hour)
		s.expectTries(1, 1)

		s.offer(s.at("web", 3), healthy())
		second := s.expect("web", corev1.ConditionTrue, 3)
		if !second.LastTransitionTime.Equal(&first.LastTransitionTime) || !second.LastProbeTime.After(first.LastProbeTime.Time) {
			s.Errorf("only the probe time should move: %+v, then %+v", first, second)
		}
	})
}

func TestAFaultIsWrittenAtOnceAndSoIsItsEnd(t *testing.T) {
	withServer(t, Resized, func(s *server) {
		s.offer(s.at("web", 1), faulty("32Mi"))
		s.expect("web", corev1.ConditionFalse, 1)
		s.offer(s.at("web", 1), healthy())
		s.expect("web", corev1.ConditionTrue, 1)
	})
}

func TestCatchingUpIsPacedAndAResizeGoesFirst(t *testing.T) {
	const count = 110
	withServer(t, All, func(s *server) {
		for i := range count {
			s.offer(s.at(strconv.Itoa(i), 2), healthy())
		}
		s.started()
		s.sleep(10 * catchUpGap)
		s.expectTries(10, 11)
		s.offer(s.at("7", 3), healthy())
		s.expect("7", corev1.ConditionTrue, 3)
		s.offer(s.at("new", 1), healthy())
		s.expect("new", corev1.ConditionTrue, 1)
		s.sleep(count * catchUpGap)
		s.expectTries(count+1, count+2)

		for i := range count {
			s.offer(s.edit(strconv.Itoa(i), func(*corev1.Pod) {}), verdict{status: corev1.ConditionUnknown, hidden: nodeHidden})
		}
		s.sleep(downPatience)
		s.expectTries(count+2, count+3)
		s.sleep(count * wholeNodeGap)
		s.expectTries(2*count+1, 2*count+2)
	})
}

func TestARestartedAgentWritesOnlyWhatHasChanged(t *testing.T) {
	withServer(t, Resized, func(s *server) {
		stored := func(pod *corev1.Pod) {
			pod.Status.Conditions = []corev1.PodCondition{{Type: actuals.EnforcedCondition, Status: corev1.ConditionTrue, Reason: "Enforced", ObservedGeneration: 2}}
		}
		s.edit("same", stored)
		s.edit("resized", stored)
		s.offer(s.at("same", 2), healthy())
		s.offer(s.at("resized", 3), healthy())
		s.expect("resized", corev1.ConditionTrue, 3)
		s.sleep(time.Hour)
		s.expectTries(1, 1)
	})
}

func TestAMovingFigureCostsFewWrites(t *testing.T) {
	withServer(t, Resized, func(s *server) {
		for i := range 3600 {
			s.offer(s.at("web", 1), faulty(fmt.Sprint("uses ", i)))
			s.sleep(time.Second)
		}
		s.expectTries(9, 11)
		another := faulty("two faults")
		another.alarms += "cpu.limit"
		s.offer(s.at("web", 1), another)
		if got := s.expect("web", corev1.ConditionFalse, 1).Message; got != another.message {
			s.Errorf("a further fault waits behind the figure: %q", got)
		}
	})
}

func TestOnlyTheTrueOfAValueThatKeepsChangingIsHeldBack(t *testing.T) {
	withServer(t, Resized, func(s *server) {
		s.started()
		for range 1800 {
			s.offer(s.at("web", 2), healthy())
			s.sleep(time.Second)
			s.offer(s.at("web", 2), verdict{status: corev1.ConditionFalse, reason: string(actuals.KernelMismatch)})
			s.expect("web", corev1.ConditionFalse, 2)
			s.sleep(time.Second)
		}
		s.expectTries(20, 40)
		s.offer(s.at("web", 2), healthy())
		s.sleep(longestWrongStatus)
		s.expect("web", corev1.ConditionTrue, 2)
	})
}

func TestARivalCannotKeepBadNewsAwayOrCauseAFlood(t *testing.T) {
	withServer(t, Resized, func(s *server) {
		for range 600 {
			s.offer(s.edit("web", func(pod *corev1.Pod) { pod.Status.Conditions = nil }), faulty("32Mi"))
			s.sleep(time.Second)
		}
		s.expectTries(60, 61)
	})
}

func TestBadNewsGoesBeforeAThousandTrues(t *testing.T) {
	withServer(t, Resized, func(s *server) {
		s.started()
		s.setRefusal(func(string) error { time.Sleep(time.Second); return nil })
		for i := range 1000 {
			s.offer(s.at(strconv.Itoa(i), 2), healthy())
		}
		s.offer(s.at("web", 1), faulty("32Mi"))
		s.sleep(time.Second)
		s.expect("web", corev1.ConditionFalse, 1)
		s.setRefusal(nil)
		s.sleep(time.Minute)
	})
}

func TestATrueThatHasWaitedNeedsANewCheck(t *testing.T) {
	withServer(t, Resized, func(s *server) {
		s.started()
		s.setRefusal(func(string) error { return apierrors.NewServiceUnavailable("down") })
		s.offer(s.at("broken", 2), healthy())
		s.offer(s.at("fine", 2), healthy())
		s.change(func() { s.isBlind = true })
		s.sleep(time.Minute)
		s.setRefusal(nil)
		s.sleep(time.Hour)
		if s.writer.Pending() != 2 {
			s.Fatalf("a True was written from a check that is a minute old")
		}
		s.offer(s.at("broken", 2), faulty("32Mi"))
		s.offer(s.at("fine", 2), healthy())
		s.expect("broken", corev1.ConditionFalse, 2)
		s.expect("fine", corev1.ConditionTrue, 2)
	})
}

func TestAnAgentThatIsNotReadyWritesOnlyBadNews(t *testing.T) {
	withServer(t, Resized, func(s *server) {
		setReady := func(status corev1.ConditionStatus) {
			self := &corev1.Pod{Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: status}}}}
			s.writer.Update(&track.Result{}, track.Changes{}, self)
			s.sleep(time.Minute)
		}
		s.started()
		setReady(corev1.ConditionFalse)
		s.offer(s.at("fine", 2), healthy())
		s.offer(s.at("broken", 2), faulty("32Mi"))
		s.sleep(time.Hour)
		s.expectTries(1, 1)
		setReady(corev1.ConditionTrue)
		s.expect("fine", corev1.ConditionTrue, 2)
	})
}

func TestAResizeThatSpansARestartIsNotCatchingUp(t *testing.T) {
	withServer(t, Resized, func(s *server) {
		s.writer.Update(&track.Result{Node: &corev1.Node{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{actuals.ActualsKey: ""}}}}, track.Changes{}, nil)
		for i := range 40 {
			resizedAt := metav1.NewTime(time.Now().Add(-time.Duration(i%2) * time.Hour))
			s.offer(s.edit(strconv.Itoa(i), func(pod *corev1.Pod) {
				pod.Generation = 2
				pod.ManagedFields = []metav1.ManagedFieldsEntry{{Subresource: "resize", Time: &resizedAt}}
			}), healthy())
		}
		s.expectTries(20, 21)
		s.expect("38", corev1.ConditionTrue, 2)
	})
}

func TestARunningPodThatCannotBeCheckedSaysSoThoughItWasNeverResized(t *testing.T) {
	withServer(t, Resized, func(s *server) {
		s.offer(s.at("pulling", 1), blind())
		s.offer(s.at("hidden", 1), verdict{status: corev1.ConditionUnknown, hidden: podHidden})
		s.sleep(blindPatience)
		s.expect("hidden", corev1.ConditionUnknown, 1)
		s.sleep(time.Hour)
		s.expectTries(1, 1)
	})
}

func TestTheMessageHasEveryAlarmAndTheOneThatKillsFirst(t *testing.T) {
	finding := func(field report.Field, severity actuals.Severity) *report.Finding {
		return &report.Finding{Field: field, Severity: severity, Message: string(field), Advice: "mend " + string(field)}
	}
	kills := finding(report.MemoryLimit, actuals.Critical)
	all := []*report.Finding{finding(report.CPURequest, actuals.Warning), finding(report.CPULimit, actuals.Critical), finding(report.MemoryRequest, actuals.Info), kills}
	if got := messageOf(kills, all); got != "memory.limit\ncpu.limit\ncpu.request\nNext: mend memory.limit" {
		t.Errorf("got %q", got)
	}
	if got := messageOf(kills, slices.Repeat(all, 300)); len(got) > longestMessage || !strings.HasSuffix(got, "more\nNext: mend memory.limit") {
		t.Errorf("with 600 alarms, got %q", got)
	}
}

func TestAnOutageIsNotHammeredAndAStaleTrueIsDropped(t *testing.T) {
	withServer(t, Resized, func(s *server) {
		s.started()
		s.setRefusal(func(string) error { return apierrors.NewTooManyRequests("busy", 1) })
		for i := range 50 {
			s.offer(s.at(strconv.Itoa(i), 2), healthy())
		}
		s.sleep(10 * time.Minute)
		s.expectTries(10, 20)

		s.offer(s.at("0", 3), verdict{})
		s.setRefusal(nil)
		s.sleep(2 * time.Minute)
		s.expect("49", corev1.ConditionTrue, 2)
		if conditions := s.at("0", 3).Status.Conditions; len(conditions) > 0 || s.writer.Pending() > 0 {
			s.Errorf("%d are pending, and a pod with no verdict has %+v", s.writer.Pending(), conditions)
		}
	})
}

func TestOnePodsRefusalDelaysNoOther(t *testing.T) {
	withServer(t, Resized, func(s *server) {
		s.started()
		s.setRefusal(func(name string) error {
			return map[string]error{
				"locked": apierrors.NewForbidden(corev1.Resource("pods"), name, errors.New("a webhook")),
				"gone":   apierrors.NewNotFound(corev1.Resource("pods"), name),
			}[name]
		})
		s.offer(s.at("locked", 2), healthy())
		s.offer(s.at("gone", 2), healthy())
		s.sleep(time.Hour)
		s.expectTries(10, 17)
		s.offer(s.at("web", 2), healthy())
		s.expect("web", corev1.ConditionTrue, 2)
	})
}

func TestARestartCostsNoWriteAndHidesNoFault(t *testing.T) {
	withServer(t, Resized, func(s *server) {
		s.started()
		s.offer(s.at("web", 2), healthy())
		s.offer(s.at("web", 2), blind())
		s.sleep(downPatience - time.Second)
		s.offer(s.at("web", 2), healthy())
		s.sleep(time.Hour)
		s.expectTries(1, 1)

		s.offer(s.at("web", 2), faulty("32Mi"))
		s.offer(s.at("web", 2), blind())
		s.sleep(time.Hour)
		s.expect("web", corev1.ConditionFalse, 2)
		s.offer(s.at("web", 3), blind())
		s.expect("web", corev1.ConditionUnknown, 3)
	})
}
