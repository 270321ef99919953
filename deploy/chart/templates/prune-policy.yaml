{{- if and (include "actuary.enabled" .) .Values.prune.enabled .Values.publish .Values.admissionPolicy.enabled }}
{{- $name := print (include "actuary.fullname" .) "-prune" }}
{{- $hook := merge (dict "helm.sh/hook-weight" "-1") (include "actuary.pruneHook" . | fromYaml) }}
# prune can only remove what Actuary has left. The policy comes before its rights.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "actuary.componentClusterMetadata" (list . "prune") | nindent 2 }}
  annotations: {{ toJson $hook }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes, pods/status]}
      - {apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [pods]}
  matchConditions:
    - name: prune
      expression: request.userInfo.username == 'system:serviceaccount:{{ include "actuary.namespace" . }}:{{ $name }}'
  variables:
    - name: deletes
      expression: request.operation == 'DELETE'
    # dyn lets the rules below go through an object's fields, whatever its kind.
    - name: new
      expression: dyn(object)
    - name: old
      expression: dyn(oldObject)
    - name: labels
      expression: variables.old.metadata.?labels.orValue({})
    - name: before
      expression: variables.old.metadata.?annotations.orValue({})
    - name: after
      expression: variables.new.metadata.?annotations.orValue({})
    # Cluster Autoscaler's key is Actuary's only while actuary/hold stands beside it.
    - name: autoscaler
      expression: "'cluster-autoscaler.kubernetes.io/scale-down-disabled'"
  validations:
    - message: prune may delete only placeholders and the pod of helm test
      reason: Forbidden
      expression: >-
        !variables.deletes || 'actuary/placeholder' in variables.labels ||
        variables.labels[?'app.kubernetes.io/name'].orValue('') == 'actuary' && variables.labels[?'app.kubernetes.io/component'].orValue('') == 'test'
    - message: prune may change no spec, label, finalizer or owner
      reason: Forbidden
      expression: >-
        variables.deletes ||
        variables.new.?spec == variables.old.?spec &&
        variables.new.metadata.?labels == variables.old.metadata.?labels &&
        variables.new.metadata.?finalizers == variables.old.metadata.?finalizers &&
        variables.new.metadata.?ownerReferences == variables.old.metadata.?ownerReferences &&
        variables.new.metadata.?generateName == variables.old.metadata.?generateName
    - message: prune may change no annotation, except to remove Actuary's
      reason: Forbidden
      expression: >-
        variables.deletes ||
        variables.after.all(key, key in variables.before && variables.before[key] == variables.after[key]) &&
        variables.before.all(key, key in variables.after || key.startsWith('actuary/') || key == variables.autoscaler && 'actuary/hold' in variables.before)
    - message: prune may change nothing in a pod's status, except to remove the condition actuary/Enforced
      reason: Forbidden
      expression: >-
        variables.deletes || request.resource.resource != 'pods' ||
        variables.new.status.all(field, field == 'conditions' || (field in variables.old.status && variables.old.status[field] == variables.new.status[field])) &&
        variables.old.status.all(field, field == 'conditions' || field in variables.new.status) &&
        variables.new.status.?conditions.orValue([]) == variables.old.status.?conditions.orValue([]).filter(c, c.type != 'actuary/Enforced')
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "actuary.componentClusterMetadata" (list . "prune") | nindent 2 }}
  annotations: {{ toJson $hook }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
