# Strict mutual TLS for every KServe model, with its metrics ports left open.
apiVersion: meshwright.dev/v1alpha1
kind: InferenceMTLS
metadata:
  name: models
spec: {}
---
apiVersion: v1
kind: Namespace
metadata:
  name: fraud
  labels:
    istio-injection: enabled
---
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: scorer
  namespace: fraud
  annotations:
    serving.kserve.io/deploymentMode: Standard
spec:
  predictor:
    model:
      modelFormat: { name: sklearn }
      storageUri: s3://models/scorer
