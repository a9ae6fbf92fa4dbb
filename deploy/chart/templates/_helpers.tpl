{{- define "meshwright.name" -}}
{{- ternary .Release.Name (printf "%s-meshwright" .Release.Name) (contains "meshwright" .Release.Name) | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "meshwright.selector" -}}
app.kubernetes.io/name: meshwright
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "meshwright.metadata" -}}
name: {{ include "meshwright.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "meshwright.selector" . | nindent 2 }}
{{- end -}}

{{- define "meshwright.controllers" -}}
{{- $enabled := list -}}
{{- range $name, $on := .Values.controllers }}{{ if $on }}{{ $enabled = append $enabled $name }}{{ end }}{{ end -}}
{{- if not $enabled }}{{ fail "Every controller is off. Switch one on under controllers." }}{{ end -}}
{{- if and .Values.controllers.placement (ne .Values.placement.delivery "none") (eq .Values.instance "default") -}}
{{- fail "Delivery needs this hub to have a name of its own. Set instance." -}}
{{- end -}}
{{- join "," $enabled -}}
{{- end -}}

{{/* The enabled controllers' rules for one scope, "cluster" or "namespace". */}}
{{- define "meshwright.rules" -}}
{{- $all := .root.Files.Get "files/rules.yaml" | fromYaml -}}
{{- $rules := list -}}
{{- range include "meshwright.controllers" .root | splitList "," -}}
{{- $key := ternary (printf "placement-%s" $.root.Values.placement.delivery) . (eq . "placement") -}}
{{- $rules = concat $rules (index $all $key $.scope) -}}
{{- end -}}
{{- if and .root.Values.controllers.placement (ne .root.Values.placement.delivery "none") .root.Values.placement.reportedState -}}
{{- $rules = concat $rules (index $all "reports" .scope) -}}
{{- end -}}
{{- with (and (eq .scope "cluster") .root.Values.controllers.trust (.root.Values.clusterTrustBundle).signerNames) -}}
{{- $rules = append $rules (dict "apiGroups" (list "certificates.k8s.io") "resources" (list "signers") "resourceNames" . "verbs" (list "attest")) -}}
{{- end -}}
{{- $granted := list -}}
{{- range $rules -}}
{{- $resources := ternary (without .resources "secrets") .resources (not (empty (include "meshwright.restrictsSecrets" $.root))) -}}
{{- if $resources }}{{ $granted = append $granted (merge (dict "resources" $resources) .) }}{{ end -}}
{{- end -}}
{{- uniq $granted | toYaml -}}
{{- end -}}

{{/* Offline, Helm knows no kinds at all, and the version of Kubernetes decides. */}}
{{- define "meshwright.mutatingApi" -}}
{{- $served := .Capabilities.APIVersions -}}
{{- $isOffline := not ($served.Has "apps/v1/Deployment") -}}
{{- if or ($served.Has "admissionregistration.k8s.io/v1/MutatingAdmissionPolicy") (and $isOffline (semverCompare ">=1.36.0-0" .Capabilities.KubeVersion.Version)) -}}
admissionregistration.k8s.io/v1
{{- else if or $isOffline ($served.Has "admissionregistration.k8s.io/v1beta1/MutatingAdmissionPolicy") -}}
admissionregistration.k8s.io/v1beta1
{{- else -}}
{{- fail "The switches under admission need MutatingAdmissionPolicy. Use Kubernetes 1.36, or on 1.34 and 1.35 start the API server with --feature-gates=MutatingAdmissionPolicy=true and --runtime-config=admissionregistration.k8s.io/v1beta1=true." -}}
{{- end -}}
{{- end -}}

{{- define "meshwright.account" -}}
{{- (.Values.serviceAccount).name | default (include "meshwright.name" .) -}}
{{- end -}}

{{- define "meshwright.restrictsSecrets" -}}
{{- if (.Values.secrets).restricted -}}
{{- if .Values.controllers.placement }}{{ fail "placement may read everything, so secrets.restricted would not hold. Install placement as a release of its own." }}{{ end -}}
true
{{- end -}}
{{- end -}}

{{- define "meshwright.secretNamespaces" -}}
{{- concat .Values.secrets.readNamespaces .Values.secrets.writeNamespaces | uniq | sortAlpha | join "," -}}
{{- end -}}

{{/* One rule for the operator, in one namespace. */}}
{{- define "meshwright.grant" }}
{{- $role := printf "%s:%s:%s" .root.Release.Namespace (include "meshwright.name" .root) .purpose }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: {{ quote $role }}, namespace: {{ quote .namespace }} }
rules: [{{ toJson .rule }}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: {{ quote $role }}, namespace: {{ quote .namespace }} }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ quote $role }} }
subjects: [{ kind: ServiceAccount, name: {{ include "meshwright.account" .root | quote }}, namespace: {{ quote .root.Release.Namespace }} }]
{{- end }}

{{- define "meshwright.clusterGrant" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: {{ quote .name }} }
rules: {{ toJson .rules }}
{{- if .subjects }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: {{ quote .name }} }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote .name }} }
subjects: {{ toJson .subjects }}
{{- end }}
{{- end }}
