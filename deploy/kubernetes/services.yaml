apiVersion: v1
kind: Service
metadata:
  name: gatecast
spec:
  selector:
    app.kubernetes.io/name: gatecast
  # A Delta Sharing link works only at the pod that signed it.
  sessionAffinity: ClientIP
  ports:
    - { name: http, port: 8080, targetPort: http }
---
# Gives each pod a name, such as gatecast-0.gatecast-pods, so that Prometheus can scrape both.
apiVersion: v1
kind: Service
metadata:
  name: gatecast-pods
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: gatecast
  ports:
    - { name: http, port: 8080, targetPort: http }
