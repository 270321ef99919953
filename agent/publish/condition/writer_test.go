package condition

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kube-actuary/actuary/agent/actuals"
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
}

func withServer(t *testing.T, mode Mode, test func(*server)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		s := &server{T: t, pods: map[string]*corev1.Pod{}}
		s.writer = NewWriter(s, mode, slog.New(slog.DiscardHandler))
		go s.writer.Run(t.Context())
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
	s.writer.mu.Lock()
	s.writer.set(pod, v)
	s.writer.mu.Unlock()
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
	return verdict{status: corev1.ConditionUnknown, reason: "Unverifiable", isBlind: true}
}

func faulty(message string) verdict {
	return verdict{status: corev1.ConditionFalse, reason: string(actuals.KernelMismatch), message: message, isFault: true}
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
			s.offer(s.edit(strconv.Itoa(i), func(*corev1.Pod) {}), blind())
		}
		s.sleep(blindPatience)
		s.expectTries(count+2, count+3)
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

func TestAMovingFigureOrARivalWriterCostsFewWrites(t *testing.T) {
	for name, step := range map[string]func(*server, int){
		"a figure": func(s *server, i int) { s.offer(s.at("web", 1), faulty(fmt.Sprint("uses ", i))) },
		"a known writer": func(s *server, i int) {
			changed := verdict{status: corev1.ConditionFalse, reason: string(actuals.KernelMismatch)}
			s.started()
			s.offer(s.at("web", 2), []verdict{changed, healthy()}[i%2])
		},
		"a rival": func(s *server, _ int) {
			s.offer(s.edit("web", func(pod *corev1.Pod) { pod.Status.Conditions = nil }), faulty("32Mi"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			withServer(t, Resized, func(s *server) {
				for i := range 3600 {
					step(s, i)
					s.sleep(time.Second)
				}
				s.expectTries(9, 11)
			})
		})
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
		s.expectTries(10, 16)

		s.offer(s.at("0", 3), verdict{})
		s.setRefusal(nil)
		s.sleep(2 * longestPause)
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
		s.sleep(blindPatience - time.Second)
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
