# Both pods serve the desk. One runs the jobs, and the other takes over if that one dies or hangs.
# It is a StatefulSet because each pod's audit journal must outlast the pod.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: gatecast
spec:
  replicas: 2
  serviceName: gatecast-pods
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: gatecast
  template:
    metadata:
      labels:
        app.kubernetes.io/name: gatecast
    spec:
      automountServiceAccountToken: false
      # Or else the service named gatecast would set variables that start with GATECAST_.
      enableServiceLinks: false
      # SIGTERM ends a run after the commit in hand.
      terminationGracePeriodSeconds: 90
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: gatecast
      containers:
        - name: gatecast
          image: gatecast
          args: [start, --listen, "0.0.0.0:8080"]
          ports:
            - name: http
              containerPort: 8080
          envFrom:
            # The bucket's credentials, unless the pods have a cloud role.
            - secretRef:
                name: gatecast-environment
                optional: true
          # The desk answers once it has loaded the forecast.
          startupProbe:
            httpGet: { path: /, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 60
          # Not /ready, which fails while the bucket is out of reach. A restart would not mend that.
          livenessProbe:
            httpGet: { path: /, port: http }
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            httpGet: { path: /ready, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          # A starting point: docs/performance.md has the memory that a fleet needs.
          resources:
            requests: { cpu: "1", memory: 2Gi }
            limits: { memory: 4Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - { name: config, mountPath: /etc/gatecast, readOnly: true }
            - { name: files, mountPath: /etc/gatecast-files, readOnly: true }
            - { name: state, mountPath: /var/lib/gatecast }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: config
          configMap:
            name: gatecast-config
        - name: files
          secret:
            secretName: gatecast-files
            optional: true
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 5Gi
