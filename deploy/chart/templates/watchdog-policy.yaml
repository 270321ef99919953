{{- if and (include "actuary.enabled" .) (include "actuary.hasWatchdog" .) .Values.admissionPolicy.enabled }}
{{- $name := print (include "actuary.fullname" .) "-watchdog" }}
# The watchdog can only take back what an agent wrote: a True condition, and a hold.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "actuary.componentClusterMetadata" (list . "watchdog") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes, pods/status]}
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [configmaps]}
  matchConditions:
    - name: the-watchdog
      expression: request.userInfo.username == 'system:serviceaccount:{{ include "actuary.namespace" . }}:{{ $name }}'
  variables:
    - name: resource
      expression: request.resource.resource
    # dyn lets the rules below go through an object's fields, whatever its kind.
    - name: new
      expression: dyn(object)
    - name: old
      expression: "request.operation == 'CREATE' ? dyn({'metadata': {}}) : dyn(oldObject)"
    - name: before
      expression: variables.old.metadata.?annotations.orValue({})
    - name: after
      expression: variables.new.metadata.?annotations.orValue({})
    # Cluster Autoscaler's key is Actuary's only while actuary/hold stands beside it.
    - name: autoscaler
      expression: "'cluster-autoscaler.kubernetes.io/scale-down-disabled'"
    - name: removable
      expression: >-
        variables.resource == 'nodes' && 'actuary/hold' in variables.before && variables.before[?variables.autoscaler].orValue('') == 'true' ?
        ['actuary/hold', variables.autoscaler] : []
    - name: oursBefore
      expression: variables.old.status.?conditions.orValue([]).filter(c, c.type == 'actuary/Enforced')
    - name: oursAfter
      expression: variables.new.status.?conditions.orValue([]).filter(c, c.type == 'actuary/Enforced')
  validations:
    - message: the watchdog may write no ConfigMap but its own
      reason: Forbidden
      expression: variables.resource != 'configmaps' || (request.namespace == 'kube-public' && variables.new.metadata.name == 'actuary-status')
    - message: the watchdog may change no spec, label, finalizer or owner
      reason: Forbidden
      expression: >-
        variables.new.?spec == variables.old.?spec &&
        variables.new.metadata.?labels == variables.old.metadata.?labels &&
        variables.new.metadata.?finalizers == variables.old.metadata.?finalizers &&
        variables.new.metadata.?ownerReferences == variables.old.metadata.?ownerReferences &&
        variables.new.metadata.?generateName == variables.old.metadata.?generateName
    - message: the watchdog may change no annotation, except to remove Actuary's hold
      reason: Forbidden
      expression: >-
        variables.after.all(key, key in variables.before && variables.before[key] == variables.after[key]) &&
        variables.before.all(key, key in variables.removable || key in variables.after)
    - message: the watchdog may change nothing in a pod's status but the condition actuary/Enforced
      reason: Forbidden
      expression: >-
        variables.resource != 'pods' || (
        variables.new.status.all(field, field == 'conditions' || (field in variables.old.status && variables.old.status[field] == variables.new.status[field])) &&
        variables.old.status.all(field, field == 'conditions' || field in variables.new.status) &&
        variables.new.status.?conditions.orValue([]).filter(c, c.type != 'actuary/Enforced') ==
        variables.old.status.?conditions.orValue([]).filter(c, c.type != 'actuary/Enforced'))
    - message: the watchdog may only turn that condition from True to Unknown
      reason: Forbidden
      expression: >-
        variables.resource != 'pods' || (
        variables.oursBefore.map(c, c.status) == ['True'] && variables.oursAfter.map(c, c.status) == ['Unknown'] &&
        variables.oursAfter.all(c, c.?reason.orValue('') == 'AgentSilent' && size(c.?message.orValue('')) <= 1024))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "actuary.componentClusterMetadata" (list . "watchdog") | nindent 2 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
