# kubectl apply --kustomize deploy/kubernetes. docs/install.md says what to set first.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - statefulset.yaml
  - services.yaml
  - disruption-budget.yaml
images:
  - name: gatecast
    newName: registry.example.com/gatecast
    newTag: 0.2.0
# The map's name ends in a hash of its files, so a change to one replaces the pods, one at a time.
configMapGenerator:
  - name: gatecast-config
    files:
      - gatecast.toml
