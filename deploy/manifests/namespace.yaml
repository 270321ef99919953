apiVersion: v1
kind: Namespace
metadata:
  name: actuary
  labels:
    # hostPath volumes are allowed at no other level.
    pod-security.kubernetes.io/enforce: privileged
