apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# No image is published: set yours with `kustomize edit set image nodepool-webhook=REGISTRY/IMAGE:TAG`.
resources:
- namespace.yaml
- crds.yaml
- rbac.yaml
- usage.yaml
- deployment.yaml
- policies.yaml
- webhooks.yaml
- version.yaml
