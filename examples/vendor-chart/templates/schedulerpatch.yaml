# All that the scheduler needs. It is cluster-scoped, so its name says whose it is.
apiVersion: schedpatch.io/v1alpha1
kind: SchedulerPatch
metadata:
  name: {{ .Release.Name }}-storage
spec:
  extender:
    service: {namespace: {{ quote .Release.Namespace }}, name: {{ .Release.Name }}-extender, port: 443, path: /scheduler}
    caConfigMap: {namespace: {{ quote .Release.Namespace }}, name: {{ .Release.Name }}-extender, key: ca.crt}
    settings:
      filterVerb: filter
      prioritizeVerb: ""
      httpTimeout: 5s
      # Only pods that ask for this resource are sent to the extender, so its own pod never waits for it.
      managedResources:
        - {name: acme.example/storage, ignoredByScheduler: true}
      ignorable: false
