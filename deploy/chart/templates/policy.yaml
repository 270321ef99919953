{{- if and (include "actuary.enabled" .) .Values.admissionPolicy.enabled (or .Values.publish .Values.events) }}
{{- if semverCompare "<1.30.0-0" .Capabilities.KubeVersion.Version }}
{{- fail "The admission policy needs Kubernetes 1.30. Without it, the agent's token can patch any Node. To accept that, set admissionPolicy.enabled=false; or set publish=false and events=false." }}
{{- end }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "actuary.clusterMetadata" . | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [events]}
  matchConditions:
    - name: the-agent
      expression: request.userInfo.username == 'system:serviceaccount:{{ include "actuary.namespace" . }}:{{ include "actuary.fullname" . }}'
  variables:
    - name: resource
      expression: request.resource.resource
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
    - name: before
      expression: oldObject.metadata.?annotations.orValue({})
    - name: after
      expression: object.metadata.?annotations.orValue({})
    - name: autoscaler
      expression: "'cluster-autoscaler.kubernetes.io/scale-down-disabled'"
    # Cluster Autoscaler's key is the agent's only while actuary/hold stands beside it.
    - name: keys
      expression: >-
        ['actuary/actuals', 'actuary/state', 'actuary/valid-until'] +
        ('actuary/hold' in variables.before ? ['actuary/hold'] : []) +
        ('actuary/hold' in variables.before && variables.before[?variables.autoscaler].orValue('') == 'true' ? [variables.autoscaler] : [])
        {{- if include "actuary.holdsNode" . }} +
        (!(variables.autoscaler in variables.before) && 'actuary/hold' in variables.after ? ['actuary/hold', variables.autoscaler] : [])
        {{- end }}
  validations:
    - message: the agent may write only about its own node
      reason: Forbidden
      expression: >-
        variables.node != '' && (
        variables.resource == 'nodes' ? object.metadata.name == variables.node :
        object.?source.?host.orValue('') == variables.node && object.?source.?component.orValue('') == 'actuary')
    # A policy cannot look up the node of the pod that an Event is about.
    - message: the agent may write Events only about pods
      reason: Forbidden
      expression: variables.resource != 'events' || object.?involvedObject.?kind.orValue('') == 'Pod'
    - message: the agent may change nothing but annotations
      reason: Forbidden
      expression: >-
        variables.resource == 'events' ||
        object.?spec == oldObject.?spec &&
        object.metadata.?labels == oldObject.metadata.?labels &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
        object.metadata.?generateName == oldObject.metadata.?generateName
    - message: the agent may change only its own annotations
      reason: Forbidden
      expression: >-
        variables.resource == 'events' ||
        variables.after.all(key, key in variables.keys || key in variables.before && variables.before[key] == variables.after[key]) &&
        variables.before.all(key, key in variables.keys || key in variables.after)
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "actuary.clusterMetadata" . | nindent 2 }}
spec:
  policyName: {{ include "actuary.fullname" . | quote }}
  validationActions: [Deny]
{{- end }}
