package actuals

import corev1 "k8s.io/api/core/v1"

// EnforcedCondition is the pod condition that says whether the kernel enforces the spec of the condition's
// observedGeneration. It is the last thing that an agent said, and counts only while Status has the pod's node as Checked.
const EnforcedCondition corev1.PodConditionType = "actuary/Enforced"

// AgentSilent is the reason of a condition that the watchdog has turned from True to Unknown.
const AgentSilent Reason = "AgentSilent"
