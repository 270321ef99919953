---
# Source: actuary/templates/quota.yaml
apiVersion: v1
kind: ResourceQuota
metadata:
  namespace: "actuary"
  name: "actuary"
  labels:
    app.kubernetes.io/instance: actuary
    app.kubernetes.io/name: actuary
    app.kubernetes.io/version: dev
spec:
  hard: {pods: 1G}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: ["system-node-critical"]}

---
# Source: actuary/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: "actuary"
  name: "actuary"
  labels:
    app.kubernetes.io/instance: actuary
    app.kubernetes.io/name: actuary
    app.kubernetes.io/version: dev
---
# Source: actuary/templates/watchdog-rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: "actuary"
  name: actuary-watchdog
  labels:
    app.kubernetes.io/component: watchdog
    app.kubernetes.io/instance: actuary
    app.kubernetes.io/name: actuary
    app.kubernetes.io/version: dev
---
# Source: actuary/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "actuary"
  labels:
    app.kubernetes.io/instance: actuary
    app.kubernetes.io/name: actuary
    app.kubernetes.io/version: dev
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [nodes], verbs: [patch]}
  # Not patch: the API server's refusal of a patch can quote any pod, and comes before the admission policy.
  - {apiGroups: [""], resources: [pods/status], verbs: [update]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
---
# Source: actuary/templates/watchdog-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: actuary-watchdog
  labels:
    app.kubernetes.io/component: watchdog
    app.kubernetes.io/instance: actuary
    app.kubernetes.io/name: actuary
    app.kubernetes.io/version: dev
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  - {apiGroups: [""], resources: [nodes], verbs: [patch]}
  # It lists the pods of a node that has no Ready agent.
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
---
# Source: actuary/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "actuary"
  labels:
    app.kubernetes.io/instance: actuary
    app.kubernetes.io/name: actuary
    app.kubernetes.io/version: dev
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "actuary"}
subjects:
  - {kind: ServiceAccount, name: "actuary", namespace: "actuary"}
---
# Source: actuary/templates/watchdog-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: actuary-watchdog
  labels:
    app.kubernetes.io/component: watchdog
    app.kubernetes.io/instance: actuary
    app.kubernetes.io/name: actuary
    app.kubernetes.io/version: dev
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: actuary-watchdog}
subjects: [{"kind":"ServiceAccount","name":"actuary-watchdog","namespace":"actuary"}]
---
# Source: actuary/templates/rbac.yaml
# Bind this to those who may ask the agents for reports, history and snapshots. These have the names and sizes of all pods.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  namespace: "actuary"
  name: actuary-diagnose
  labels:
    app.kubernetes.io/component: diagnose
    app.kubernetes.io/instance: actuary
    app.kubernetes.io/name: actuary
    app.kubernetes.io/version: dev
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get, list]}
  - {apiGroups: [""], resources: [pods/portforward], verbs: [create, get]}

---
# Source: actuary/templates/watchdog-rbac.yaml
# It watches the agents' pods.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  namespace: "actuary"
  name: actuary-watchdog
  labels:
    app.kubernetes.io/component: watchdog
    app.kubernetes.io/instance: actuary
    app.kubernetes.io/name: actuary
    app.kubernetes.io/version: dev
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
---
# Source: actuary/templates/watchdog-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/component: status-writer
    app.kubernetes.io/instance: actuary
    app.kubernetes.io/name: actuary
    app.kubernetes.io/version: dev
  name: actuary-status-writer
  namespace: kube-public
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [actuary-status], verbs: ["create","patch","list","watch"]}
---
# Source: actuary/templates/watchdog-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/component: status-reader
    app.kubernetes.io/instance: actuary
    app.kubernetes.io/name: actuary
    app.kubernetes.io/version: dev
  name: actuary-status-reader
  namespace: kube-public
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [actuary-status], verbs: ["get","list","watch"]}
---
# Source: actuary/templates/watchdog-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  namespace: "actuary"
  name: actuary-watchdog
  labels:
    app.kubernetes.io/component: watchdog
    app.kubernetes.io/instance: actuary
    app.kubernetes.io/name: actuary
    app.kubernetes.io/version: dev
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: actuary-watchdog}
subjects: [{"kind":"ServiceAccount","name":"actuary-watchdog","namespace":"actuary"}]
---
# Source: actuary/templates/watchdog-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/component: status-writer
    app.kubernetes.io/instance: actuary
    app.kubernetes.io/name: actuary
    app.kubernetes.io/version: dev
  name: actuary-status-writer
  namespace: kube-public
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: actuary-status-writer}
subjects: [{"kind":"ServiceAccount","name":"actuary-watchdog","namespace":"actuary"}]
---
# Source: actuary/templates/watchdog-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/component: status-reader
    app.kubernetes.io/instance: actuary
    app.kubernetes.io/name: actuary
    app.kubernetes.io/version: dev
  name: actuary-status-reader
  namespace: kube-public
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: actuary-status-reader}
subjects: [{"apiGroup":"rbac.authorization.k8s.io","kind":"Group","name":"system:authenticated"}]



---
# Source: actuary/templates/daemonset.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  namespace: "actuary"
  name: "actuary"
  labels:
    app.kubernetes.io/instance: actuary
    app.kubernetes.io/name: actuary
    app.kubernetes.io/version: dev
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: actuary
      app.kubernetes.io/component: agent
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 0, maxUnavailable: 10%}
  template:
    metadata:
      labels:
        app.kubernetes.io/component: agent
        app.kubernetes.io/instance: actuary
        app.kubernetes.io/name: actuary
        app.kubernetes.io/version: dev
      annotations:
        kubectl.kubernetes.io/default-container: agent
        # The agent and the watchdog both read this.
        actuary/pod-conditions: "resized"
    spec:
      serviceAccountName: "actuary"
      # Only the agent's container gets the token.
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 10
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: eks.amazonaws.com/compute-type
                operator: NotIn
                values:
                - fargate
              - key: type
                operator: NotIn
                values:
                - virtual-kubelet
      priorityClassName: system-node-critical
      tolerations:
      - operator: Exists
      initContainers:
        - name: share-state
          image: "actuary:dev"
          imagePullPolicy: IfNotPresent
          command: [/usr/local/bin/actuary-agent]
          resources: {"limits":{"memory":"96Mi"},"requests":{"cpu":"5m","memory":"16Mi"}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
            # The socket and the state directory belong to root. With no capabilities, this is only their owner.
            runAsUser: 0
            runAsGroup: 65532
          args: [share-state, /var/lib/actuary]
          volumeMounts:
            - {name: state, mountPath: /var/lib/actuary}
      containers:
        - name: agent
          image: "actuary:dev"
          imagePullPolicy: IfNotPresent
          command: [/usr/local/bin/actuary-agent]
          args:
            - --interval=10s
            - --resync=5m
            - --watch-cgroups=true
            - --publish=true
            - --events=true
            - --pod-conditions=$(POD_CONDITIONS)
            - --watchdog
            - --listen=:9464
            - --diagnose=127.0.0.1:19464
            - --metrics-token-file=/etc/actuary-metrics/token
          # What is set here also reaches `kubectl exec ... actuary verify`.
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: POD_CONDITIONS, valueFrom: {fieldRef: {fieldPath: "metadata.annotations['actuary/pod-conditions']"}}}
            # Go would otherwise size its caches and threads by the node's CPUs. A second thread only spins, for a fifth more CPU.
            - {name: GOMAXPROCS, value: "1"}
            # The agent keeps to three quarters of it.
            - {name: ACTUARY_MEMORY_LIMIT, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: "1"}}}
            - {name: ACTUARY_CRI_SOCKET, value: /run/actuary/cri-reader.sock}
            - {name: ACTUARY_STATE_DIR, value: /var/lib/actuary}
          ports:
            - {name: metrics, containerPort: 9464}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 60
            timeoutSeconds: 20
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 10
          resources:
            limits:
              memory: 128Mi
            requests:
              cpu: 25m
              memory: 48Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
          volumeMounts:
            - {name: token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
            - {name: cgroup, mountPath: /host/sys/fs/cgroup, readOnly: true}
            - {name: metrics-token, mountPath: /etc/actuary-metrics, readOnly: true}
            - {name: reader, mountPath: /run/actuary, readOnly: true}
            - {name: state, mountPath: /var/lib/actuary}
        - name: cri-reader
          image: "actuary:dev"
          imagePullPolicy: IfNotPresent
          command: [/usr/local/bin/actuary-agent]
          resources: {"limits":{"memory":"96Mi"},"requests":{"cpu":"5m","memory":"16Mi"}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
            # The socket and the state directory belong to root. With no capabilities, this is only their owner.
            runAsUser: 0
            runAsGroup: 65532
          args:
            - cri-reader
          env:
            - {name: POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
            - {name: GOMAXPROCS, value: "1"}
            - {name: GOGC, value: "25"}
          volumeMounts:
            - {name: reader, mountPath: /run/actuary}
            - {name: cri-0, mountPath: "/host/run/containerd", readOnly: true}
            - {name: cri-1, mountPath: "/host/run/crio", readOnly: true}
            - {name: cri-2, mountPath: "/host/run/k3s/containerd", readOnly: true}
            - {name: cri-3, mountPath: "/host/run/k0s", readOnly: true}
      volumes:
        - name: token
          projected:
            sources:
              - serviceAccountToken: {path: token}
              - configMap: {name: kube-root-ca.crt, items: [{key: ca.crt, path: ca.crt}]}
              - downwardAPI: {items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]}
        - {name: cgroup, hostPath: {path: /sys/fs/cgroup, type: Directory}}
        - {name: metrics-token, emptyDir: {}}
        - {name: reader, emptyDir: {}}
        # Directories, because a mounted socket goes stale when the runtime restarts.
        - {name: cri-0, hostPath: {path: "/run/containerd", type: DirectoryOrCreate}}
        - {name: cri-1, hostPath: {path: "/run/crio", type: DirectoryOrCreate}}
        - {name: cri-2, hostPath: {path: "/run/k3s/containerd", type: DirectoryOrCreate}}
        - {name: cri-3, hostPath: {path: "/run/k0s", type: DirectoryOrCreate}}
        - {name: state, hostPath: {path: "/var/lib/actuary", type: DirectoryOrCreate}}

---
# Source: actuary/templates/watchdog.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  namespace: "actuary"
  name: actuary-watchdog
  labels:
    app.kubernetes.io/component: watchdog
    app.kubernetes.io/instance: actuary
    app.kubernetes.io/name: actuary
    app.kubernetes.io/version: dev
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: actuary
      app.kubernetes.io/component: watchdog
  template:
    metadata:
      labels:
        app.kubernetes.io/component: watchdog
        app.kubernetes.io/instance: actuary
        app.kubernetes.io/name: actuary
        app.kubernetes.io/version: dev
    spec:
      serviceAccountName: actuary-watchdog
      terminationGracePeriodSeconds: 10
      enableServiceLinks: false
      nodeSelector: {"kubernetes.io/os":"linux"}
      tolerations: [{"key":"CriticalAddonsOnly","operator":"Exists"},{"key":"node-role.kubernetes.io/control-plane","operator":"Exists"},{"effect":"NoExecute","key":"node.kubernetes.io/unreachable","operator":"Exists","tolerationSeconds":10},{"effect":"NoExecute","key":"node.kubernetes.io/not-ready","operator":"Exists","tolerationSeconds":10}]
      priorityClassName: "system-node-critical"
      containers:
        - name: watchdog
          image: "actuary:dev"
          imagePullPolicy: IfNotPresent
          args:
            - watchdog
            - --listen=:9464
            - --hold-lease=10m
            - --conditions=true
            - --holds=true
            - --pod-conditions=resized
          env:
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: GOMAXPROCS, value: "1"}
          ports:
            - {name: metrics, containerPort: 9464}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 60
            timeoutSeconds: 20
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 10
          resources:
            limits:
              memory: 128Mi
            requests:
              cpu: 10m
              memory: 32Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
            runAsNonRoot: true
            runAsUser: 65534
            runAsGroup: 65534





---
# Source: actuary/templates/policy-condition.yaml
# A write to pods/status can change a pod's IP, phase, readiness and labels. This leaves the agent its one condition,
# and on its own pod the hold against Karpenter.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: actuary-pod-condition
  labels:
    app.kubernetes.io/component: pod-condition
    app.kubernetes.io/instance: actuary
    app.kubernetes.io/name: actuary
    app.kubernetes.io/version: dev
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods/status]}
  matchConditions:
    - name: the-agent
      expression: request.userInfo.username == 'system:serviceaccount:actuary:actuary'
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
# Source: actuary/templates/policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: "actuary"
  labels:
    app.kubernetes.io/instance: actuary
    app.kubernetes.io/name: actuary
    app.kubernetes.io/version: dev
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [events]}
  matchConditions:
    - name: the-agent
      expression: request.userInfo.username == 'system:serviceaccount:actuary:actuary'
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
# Source: actuary/templates/watchdog-policy.yaml
# The watchdog can only take back what an agent wrote: a True condition, and a hold.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: actuary-watchdog
  labels:
    app.kubernetes.io/component: watchdog
    app.kubernetes.io/instance: actuary
    app.kubernetes.io/name: actuary
    app.kubernetes.io/version: dev
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes, pods/status]}
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [configmaps]}
  matchConditions:
    - name: the-watchdog
      expression: request.userInfo.username == 'system:serviceaccount:actuary:actuary-watchdog'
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
# Source: actuary/templates/policy-condition.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: actuary-pod-condition
  labels:
    app.kubernetes.io/component: pod-condition
    app.kubernetes.io/instance: actuary
    app.kubernetes.io/name: actuary
    app.kubernetes.io/version: dev
spec:
  policyName: actuary-pod-condition
  validationActions: [Deny]

---
# Source: actuary/templates/policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: "actuary"
  labels:
    app.kubernetes.io/instance: actuary
    app.kubernetes.io/name: actuary
    app.kubernetes.io/version: dev
spec:
  policyName: "actuary"
  validationActions: [Deny]

---
# Source: actuary/templates/watchdog-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: actuary-watchdog
  labels:
    app.kubernetes.io/component: watchdog
    app.kubernetes.io/instance: actuary
    app.kubernetes.io/name: actuary
    app.kubernetes.io/version: dev
spec:
  policyName: actuary-watchdog
  validationActions: [Deny]
