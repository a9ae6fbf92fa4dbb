# The shop, on every cluster of the fleet. Try it with: meshwright sandbox -f examples/placement.yaml --clusters 2
apiVersion: control.kubestellar.io/v1alpha1
kind: BindingPolicy
metadata:
  name: shop
spec:
  clusterSelectors:
    - matchLabels: { sandbox: "true" } # the sandbox labels its clusters so
  downsync:
    - apiGroup: ""
      resources: [namespaces]
      objectNames: [shop]
    - resources: [configmaps, deployments]
      namespaces: [shop]
      objectSelectors:
        - matchLabels: { app: shop }
---
apiVersion: cluster.open-cluster-management.io/v1
kind: ManagedCluster
metadata:
  name: cluster-1
  labels: { name: cluster-1, sandbox: "true" }
  annotations:
    # Only for --delivery direct: a Secret in the namespace cluster-1. The sandbox makes it with --clusters.
    meshwright.dev/kubeconfig-secret: kubeconfig
spec:
  hubAcceptsClient: true
---
apiVersion: v1
kind: Namespace
metadata:
  name: shop
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  namespace: shop
  labels: { app: shop }
  annotations:
    control.kubestellar.io/expand-templates: "true"
data:
  greeting: "Welcome to the shop on {{ .clusterName }}"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: shop
  labels: { app: shop }
spec:
  selector:
    matchLabels: { app: shop }
  template:
    metadata:
      labels: { app: shop }
    spec:
      containers:
        - name: web
          image: nginx:1.27
          envFrom:
            - configMapRef: { name: settings }
