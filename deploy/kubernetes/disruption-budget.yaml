# Draining nodes takes one pod at a time, so that the other goes on forecasting.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: gatecast
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: gatecast
