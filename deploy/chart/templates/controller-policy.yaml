{{- if and (include "actuary.enabled" .) .Values.controller.enabled }}
{{- $name := print (include "actuary.fullname" .) "-controller" }}
{{- $createsPods := or (include "actuary.makesPlaceholders" .) .Values.controller.askTemplates }}
{{- if and $createsPods (not .Values.admissionPolicy.enabled) }}
{{- fail "Only the admission policy keeps the controller from creating any pod it likes. Set admissionPolicy.enabled=true; or set controller.reserve=false and controller.askTemplates=false." }}
{{- end }}
{{- if .Values.admissionPolicy.enabled }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "actuary.componentClusterMetadata" (list . "controller") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE, DELETE], resources: [pods]}
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [events]}
  matchConditions:
    - name: the-controller
      expression: request.userInfo.username == 'system:serviceaccount:{{ include "actuary.namespace" . }}:{{ $name }}'
    {{- if .Values.controller.askTemplates }}
    - name: not-a-dry-run-of-a-template
      expression: "!(request.resource.resource == 'pods' && request.operation == 'CREATE' && request.?dryRun.orValue(false))"
    {{- end }}
  variables:
    - name: resource
      expression: request.resource.resource
    - name: createsPod
      expression: variables.resource == 'pods' && request.operation == 'CREATE'
    # dyn lets the rules below go through an object's fields, whatever its kind.
    - name: new
      expression: dyn(object)
    - name: old
      expression: dyn(oldObject)
    - name: before
      expression: variables.old.metadata.?annotations.orValue({})
    - name: after
      expression: variables.new.metadata.?annotations.orValue({})
    - name: writable
      expression: "variables.resource == 'nodes' ? ['actuary/release'] : ['actuary/until']"
  validations:
    - message: the controller may write Events only about Nodes, and in its own name
      reason: Forbidden
      expression: >-
        variables.resource != 'events' ||
        (request.operation == 'CREATE' ? [variables.new] : [variables.new, variables.old]).all(event,
        event.involvedObject.?kind.orValue('') == 'Node' && event.?source.?component.orValue('') == 'actuary-controller')
    - message: the controller may touch no pods but placeholders
      reason: Forbidden
      expression: >-
        variables.resource != 'pods' || (
        request.namespace == '{{ include "actuary.namespace" . }}' &&
        'actuary/placeholder' in (variables.createsPod ? variables.new : variables.old).metadata.?labels.orValue({}))
    - message: the controller may change nothing but annotations
      reason: Forbidden
      expression: >-
        request.operation != 'UPDATE' || (
        variables.new.?spec == variables.old.?spec &&
        variables.new.metadata.?labels == variables.old.metadata.?labels &&
        variables.new.metadata.?finalizers == variables.old.metadata.?finalizers &&
        variables.new.metadata.?ownerReferences == variables.old.metadata.?ownerReferences &&
        variables.new.metadata.?generateName == variables.old.metadata.?generateName)
    - message: the controller may change only its own annotations
      reason: Forbidden
      expression: >-
        request.operation != 'UPDATE' || (
        variables.after.all(key, key in variables.writable || (key in variables.before && variables.before[key] == variables.after[key])) &&
        variables.before.all(key, key in variables.writable || key in variables.after))
    # The API server copies a node's topology labels to the pods that are bound to it.
    - message: the controller may give a placeholder no other labels, annotations or owner
      reason: Forbidden
      expression: >-
        !variables.createsPod || (
        variables.new.metadata.name.startsWith('actuary-placeholder-') && !has(variables.new.metadata.finalizers) &&
        variables.new.metadata.labels.all(key, key == 'actuary/placeholder' || key.startsWith('topology.kubernetes.io/')) &&
        variables.after.all(key, key in ['actuary/until', 'cluster-autoscaler.kubernetes.io/safe-to-evict', 'kubernetes.io/limit-ranger']
        {{- if include "actuary.onOpenShift" . }} || key.contains('openshift.io/') || key == 'seccomp.security.alpha.kubernetes.io/pod'{{ end }}) &&
        variables.new.metadata.?ownerReferences.orValue([]).map(owner, owner.kind + '/' + owner.name) == ['Node/' + variables.new.spec.?nodeName.orValue('')])
    - message: the controller may create only a placeholder that ends by itself, has no rights, and is not of critical priority
      reason: Forbidden
      expression: >-
        !variables.createsPod || (
        variables.new.spec.all(field, field in [
          'activeDeadlineSeconds', 'automountServiceAccountToken', 'containers', 'dnsPolicy', 'enableServiceLinks', 'imagePullSecrets',
          'nodeName', 'nodeSelector', 'preemptionPolicy', 'priority', 'priorityClassName', 'restartPolicy', 'schedulerName', 'securityContext',
          'serviceAccount', 'serviceAccountName', 'terminationGracePeriodSeconds', 'tolerations', 'volumes']) &&
        variables.new.spec.?securityContext.orValue({}).all(field, field in ['fsGroup', 'seccompProfile'
        {{- if include "actuary.onOpenShift" . }}, 'seLinuxOptions'{{ end }}]) &&
        variables.new.spec.restartPolicy == 'Never' && has(variables.new.spec.activeDeadlineSeconds) &&
        variables.new.spec.?priority.orValue(0) <= 1000000000 &&
        variables.new.spec.?serviceAccountName.orValue('default') == 'default' &&
        !variables.new.spec.?automountServiceAccountToken.orValue(true) &&
        variables.new.spec.?volumes.orValue([]).all(volume, has(volume.downwardAPI)))
    - message: the controller may run only Actuary's own image in a placeholder, and only confined
      reason: Forbidden
      expression: >-
        !variables.createsPod || (size(variables.new.spec.containers) == 1 && variables.new.spec.containers.all(container,
        container.all(field, field in [
          'args', 'image', 'imagePullPolicy', 'name', 'resizePolicy', 'resources', 'securityContext', 'terminationMessagePath',
          'terminationMessagePolicy', 'volumeMounts']) &&
        container.image == {{ (include "actuary.image" . | fromYaml).image | toJson }} && container.?args.orValue([]) == ['placeholder'] &&
        container.?resources.?requests.orValue({}).all(name, name in ['cpu', 'memory', 'ephemeral-storage']) &&
        container.?securityContext.orValue({}).all(field, field in [
          'allowPrivilegeEscalation', 'capabilities', 'readOnlyRootFilesystem', 'runAsNonRoot', 'runAsUser', 'seccompProfile']) &&
        container.?securityContext.?runAsNonRoot.orValue(false) && !container.securityContext.?allowPrivilegeEscalation.orValue(true) &&
        container.securityContext.?seccompProfile.?type.orValue('') == 'RuntimeDefault' &&
        container.securityContext.?capabilities.?add.orValue([]) == []))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "actuary.componentClusterMetadata" (list . "controller") | nindent 2 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
{{- end }}
