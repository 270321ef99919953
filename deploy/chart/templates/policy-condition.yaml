{{- if and (include "actuary.enabled" .) .Values.admissionPolicy.enabled (or (include "actuary.podConditions" .) (include "actuary.holdsPod" .)) }}
# A write to pods/status can change a pod's IP, phase, readiness and labels. This leaves the agent its one condition,
# and on its own pod the hold against Karpenter.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "actuary.componentClusterMetadata" (list . "pod-condition") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods/status]}
  matchConditions:
    - name: the-agent
      expression: request.userInfo.username == 'system:serviceaccount:{{ include "actuary.namespace" . }}:{{ include "actuary.fullname" . }}'
  variables:
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
    # As maps, so that the rule also covers the fields that later releases of Kubernetes add.
    - name: before
      expression: dyn(oldObject.status)
    - name: after
      expression: dyn(object.status)
    - name: annotationsBefore
      expression: oldObject.metadata.?annotations.orValue({})
    - name: annotationsAfter
      expression: object.metadata.?annotations.orValue({})
    - name: keys
      expression: >-
        request.userInfo.?extra[?'authentication.kubernetes.io/pod-uid'][?0].orValue('') == oldObject.metadata.uid ? ['karpenter.sh/do-not-disrupt'] : []
    - name: ours
      expression: object.status.?conditions.orValue([]).filter(c, c.type == 'actuary/Enforced')
  validations:
    - message: the agent may write only to the pods of its own node
      reason: Forbidden
      expression: variables.node != '' && oldObject.spec.?nodeName.orValue('') == variables.node
    - message: the agent may not change a pod's metadata
      reason: Forbidden
      expression: >-
        object.metadata.?labels == oldObject.metadata.?labels &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
        object.metadata.?generateName == oldObject.metadata.?generateName
    - message: the agent may change no annotation but the hold on its own pod
      reason: Forbidden
      expression: >-
        variables.annotationsAfter.all(key, key in variables.keys || variables.annotationsBefore[?key] == variables.annotationsAfter[?key]) &&
        variables.annotationsBefore.all(key, key in variables.keys || key in variables.annotationsAfter)
    - message: the agent may change nothing in a pod's status but conditions
      reason: Forbidden
      expression: >-
        variables.after.all(field, field == 'conditions' || (field in variables.before && variables.before[field] == variables.after[field])) &&
        variables.before.all(field, field == 'conditions' || field in variables.after)
    - message: the agent may change only the condition actuary/Enforced
      reason: Forbidden
      expression: >-
        object.status.?conditions.orValue([]).filter(c, c.type != 'actuary/Enforced') ==
        oldObject.status.?conditions.orValue([]).filter(c, c.type != 'actuary/Enforced')
    - message: the agent may write its condition only once, and with at most 4096 characters of text
      reason: Forbidden
      expression: >-
        size(variables.ours) <= 1 &&
        variables.ours.all(c, size(c.?status.orValue('')) + size(c.?reason.orValue('')) + size(c.?message.orValue('')) <= 4096)
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "actuary.componentClusterMetadata" (list . "pod-condition") | nindent 2 }}
spec:
  policyName: {{ include "actuary.fullname" . }}-pod-condition
  validationActions: [Deny]
{{- end }}
