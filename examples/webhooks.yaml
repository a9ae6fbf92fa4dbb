# Webhooks get gateway pods of their own: an allow-list would lock passthrough clients out of shared ones.
# The Secret istio-ingress/wildcard comes from certificate.yaml.
apiVersion: meshwright.dev/v1alpha1
kind: GatewayProfile
metadata:
  name: public
spec:
  namespace: istio-ingress
  selector: { istio: webhook-gateway }
  certificate: { namespace: istio-ingress, name: wildcard }
  allow:
    namespaceSelectors: [{}]
---
apiVersion: meshwright.dev/v1alpha1
kind: WebhookIngress
metadata:
  name: hooks
spec:
  gatewayProfile: public
  host: webhooks.example.org
  sources:
    # With `github: { github: {} }`, the operator would follow GitHub's own list. These are documentation ranges.
    github: { cidrs: [192.0.2.0/24, "2001:db8::/32"] }
    anyone: { any: true }
---
# A developer adds one annotation, and gets https://webhooks.example.org/shop/orders/push.
apiVersion: argoproj.io/v1alpha1
kind: EventSource
metadata:
  name: orders
  namespace: shop
  annotations:
    meshwright.dev/known-source: github
spec:
  service:
    ports:
      - { port: 80, targetPort: 12000 }
  github:
    push:
      repositories:
        - { owner: example, names: [orders] }
      events: [push]
      webhook: { port: "12000", endpoint: /push, method: POST, url: "https://webhooks.example.org/shop/orders" }
      webhookSecret: { name: github, key: secret }
---
# The endpoint is published once this has a value. Use a random one of your own, and keep it out of Git.
apiVersion: v1
kind: Secret
metadata:
  name: github
  namespace: shop
stringData:
  secret: replace-me
---
# Argo Events makes this Service in a real cluster.
apiVersion: v1
kind: Service
metadata:
  name: orders-eventsource-svc
  namespace: shop
  labels:
    controller: eventsource-controller
    eventsource-name: orders
    owner-name: orders
spec:
  selector: { eventsource-name: orders }
  ports:
    - { port: 80, targetPort: 12000 }
