apiVersion: v2
name: meshwright
description: One operator for mesh trust, mTLS, gateways, webhooks and placement
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
