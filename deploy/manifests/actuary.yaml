apiVersion: v1
kind: ServiceAccount
metadata: {name: actuary, namespace: actuary}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: actuary}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: actuary}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: actuary}
subjects:
  - {kind: ServiceAccount, name: actuary, namespace: actuary}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: actuary, namespace: actuary}
spec:
  selector:
    matchLabels: &labels {app.kubernetes.io/name: actuary, app.kubernetes.io/component: agent}
  template:
    metadata: {labels: *labels}
    spec:
      serviceAccountName: actuary
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: [{operator: Exists}]
      containers:
        - name: agent
          image: actuary:dev
          args: [agent]
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          resources:
            requests: {cpu: 5m, memory: 40Mi}
            limits: {memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: cgroup, mountPath: /host/sys/fs/cgroup, readOnly: true}
            - {name: containerd, mountPath: /host/run/containerd, readOnly: true}
      volumes:
        - {name: cgroup, hostPath: {path: /sys/fs/cgroup, type: Directory}}
        - {name: containerd, hostPath: {path: /run/containerd, type: DirectoryOrCreate}}
