apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "meshwright.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      {{- include "meshwright.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "meshwright.selector" . | nindent 8 }}
        # A sidecar could not start without the root certificate that this pod distributes.
        sidecar.istio.io/inject: "false"
        {{- with .Values.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "meshwright.account" . | quote }}
      securityContext: {{ .Values.securityContext | default (dict "runAsNonRoot" true) | toJson }}
      containers:
        - name: operator
          {{- $version := ternary (printf "@%v" .Values.image.digest) (printf ":%v" (.Values.image.tag | default .Chart.AppVersion)) (not (empty .Values.image.digest)) }}
          image: {{ print .Values.image.repository $version | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - run
            - --leader-elect
            - --controllers={{ include "meshwright.controllers" . }}
            - --operator-namespace={{ .Release.Namespace }}
            - --instance={{ .Values.instance }}
            - {{ printf "--istio-namespace=%s" .Values.istioNamespace | quote }}
            - {{ printf "--mesh-config=%s" .Values.meshConfig | quote }}
            - {{ printf "--cluster-domain=%s" .Values.clusterDomain | quote }}
            - {{ printf "--orphan-grace=%v" .Values.orphanGrace | quote }}
            - {{ printf "--gateway-drain=%v" .Values.gatewayDrain | quote }}
            {{- if not (kindIs "invalid" .Values.holdDeletions) }}
            - {{ printf "--hold-deletions=%v" .Values.holdDeletions | quote }}
            {{- end }}
            - --hold-above-count={{ int .Values.holdAboveCount }}
            - --hold-above-percent={{ int .Values.holdAbovePercent }}
            - --log-level={{ .Values.logLevel }}
            {{- if .Values.controllers.placement }}
            - --delivery={{ .Values.placement.delivery }}
            {{- end }}
            {{- if .Values.placement.inventoryKubeconfigSecret }}
            - --inventory-kubeconfig=/etc/inventory/kubeconfig
            {{- end }}
            {{- if include "meshwright.restrictsSecrets" . }}
            - --secret-namespaces={{ include "meshwright.secretNamespaces" . }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- with .Values.env }}
          env: {{ toJson . }}
          {{- end }}
          ports:
            - { name: metrics, containerPort: 8080 }
            - { name: probes, containerPort: 8081 }
          livenessProbe:
            httpGet: { path: /healthz, port: probes }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: probes }
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          securityContext: {{ .Values.containerSecurityContext | default dict | toJson }}
      {{- $mounts := .Values.volumeMounts | default list }}
      {{- $volumes := .Values.volumes | default list }}
      {{- with .Values.placement.inventoryKubeconfigSecret }}
      {{- $mounts = append $mounts (dict "name" "inventory" "mountPath" "/etc/inventory" "readOnly" true) }}
      {{- $volumes = append $volumes (dict "name" "inventory" "secret" (dict "secretName" .)) }}
      {{- end }}
          {{- with $mounts }}
          volumeMounts: {{ toJson . }}
          {{- end }}
      {{- with $volumes }}
      volumes: {{ toJson . }}
      {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "meshwright.selector" . | nindent 14 }}
      {{- range $field := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with index $.Values $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "meshwright.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "meshwright.selector" . | nindent 6 }}
