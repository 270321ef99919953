# Workloads with the constraints that production guides ask for. Their pods have the label app=web, so they are shrunk too.
apiVersion: apps/v1
kind: Deployment
metadata: {name: spread, namespace: default}
spec:
  replicas: 6
  selector: {matchLabels: {part: spread}}
  template:
    metadata: {labels: {app: web, part: spread}}
    spec:
      topologySpreadConstraints:
        - {maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {part: spread}}}
      containers: [{name: app, image: app, resources: {requests: {cpu: "2", memory: 64Mi}, limits: {cpu: "8", memory: 128Mi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: apart, namespace: default}
spec:
  replicas: 2
  selector: {matchLabels: {part: apart}}
  template:
    metadata: {labels: {app: web, part: apart}}
    spec:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {part: apart}}}
      containers: [{name: app, image: app, resources: {requests: {cpu: "2", memory: 64Mi}, limits: {cpu: "8", memory: 128Mi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: guarded, namespace: default}
spec:
  replicas: 1
  selector: {matchLabels: {part: guarded}}
  template:
    metadata: {labels: {app: web, part: guarded}}
    spec:
      containers: [{name: app, image: app, resources: {requests: {cpu: "2", memory: 64Mi}, limits: {cpu: "8", memory: 128Mi}}}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: guarded, namespace: default}
spec:
  maxUnavailable: 0
  selector: {matchLabels: {part: guarded}}
---
# The test lifts the gate, as Kueue would. The pod is never resized.
apiVersion: apps/v1
kind: Deployment
metadata: {name: gated, namespace: default}
spec:
  replicas: 1
  selector: {matchLabels: {part: gated}}
  template:
    metadata: {labels: {app: web, part: gated}}
    spec:
      schedulingGates: [{name: example.com/queue}]
      containers: [{name: app, image: app, resources: {requests: {cpu: 500m, memory: 64Mi}, limits: {cpu: "8", memory: 128Mi}}}]
