# Istio's root certificate, in every namespace.
apiVersion: meshwright.dev/v1alpha1
kind: TrustBundle
metadata:
  name: mesh
spec: {}
---
# istiod keeps this Secret in a real mesh. This root's key was thrown away.
apiVersion: v1
kind: Secret
metadata:
  name: cacerts
  namespace: istio-system
stringData:
  root-cert.pem: |
    -----BEGIN CERTIFICATE-----
    MIIBgzCCASmgAwIBAgIUV3kZ2H13ZG2im4nmZaNJETBOm+cwCgYIKoZIzj0EAwIw
    FzEVMBMGA1UECgwMRXhhbXBsZSBtZXNoMB4XDTI2MTIyNTA2NDU1M1oXDTQ2MTIy
    MDA2NDU1M1owFzEVMBMGA1UECgwMRXhhbXBsZSBtZXNoMFkwEwYHKoZIzj0CAQYI
    KoZIzj0DAQcDQgAEFTRz3GnHkmfuMzdEczYtwda4L3LVqL9YETHpyY3VyBfO1S/Q
    HGVft1xA/e4Ss0ahToE9FG/mdZCkXT9dOagyeKNTMFEwHQYDVR0OBBYEFAz8hgvB
    1eYQYcxLxIubRdhR3gT8MB8GA1UdIwQYMBaAFAz8hgvB1eYQYcxLxIubRdhR3gT8
    MA8GA1UdEwEB/wQFMAMBAf8wCgYIKoZIzj0EAwIDSAAwRQIgMh70CHLKhZ+ijcwv
    Uh3liC+wHp5iAyqw9upM/sCHUy8CIQDz44sp4mrBh0kvytCcXedOy1yOfnJeQLpo
    4ugxohZLUg==
    -----END CERTIFICATE-----
