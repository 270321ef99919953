package actuals

import corev1 "k8s.io/api/core/v1"

// EnforcedCondition is the pod condition that says whether the kernel enforces the spec of the condition's
// observedGeneration. The agent writes it only when it changes, so it says what was last seen and does not expire.
const EnforcedCondition corev1.PodConditionType = "actuary/Enforced"
