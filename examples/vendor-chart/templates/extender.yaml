{{- $name := printf "%s-extender" .Release.Name }}
{{- $host := printf "%s.%s.svc" $name .Release.Namespace }}
{{- /* An upgrade keeps the certificate, since a new CA costs a restart of each scheduler. */}}
{{- $tls := (lookup "v1" "Secret" .Release.Namespace $name).data }}
{{- if not $tls }}
{{- $ca := genCA "acme" 3650 }}
{{- $own := genSignedCert $host nil (list $host) 3650 $ca }}
{{- $tls = dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $own.Cert) "tls.key" (b64enc $own.Key) }}
{{- end -}}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
type: kubernetes.io/tls
data:
  {{- toYaml $tls | nindent 2 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
data:
  ca.crt: {{ index $tls "ca.crt" | b64dec | quote }}
  extender.py: {{ .Files.Get "files/extender.py" | quote }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
spec:
  selector: {app.kubernetes.io/name: {{ $name }}}
  ports:
    - {port: 443, targetPort: {{ int .Values.port }}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: {{ $name }}}
  template:
    metadata:
      labels: {app.kubernetes.io/name: {{ $name }}}
    spec:
      hostNetwork: {{ .Values.hostNetwork }}
      tolerations: {{ toJson .Values.tolerations }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 1
      containers:
        - name: extender
          image: {{ quote .Values.image }}
          command: [python3, /app/extender.py, {{ quote .Values.port }}]
          securityContext: {runAsNonRoot: true, runAsUser: 65534, allowPrivilegeEscalation: false}
          volumeMounts:
            - {name: app, mountPath: /app}
            - {name: tls, mountPath: /tls}
      volumes:
        - {name: app, configMap: {name: {{ $name }}}}
        - {name: tls, secret: {secretName: {{ $name }}}}
