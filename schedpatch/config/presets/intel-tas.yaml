summary: Intel Telemetry Aware Scheduling (no longer maintained)
notes:
- It wants a client certificate signed by the cluster's CA. Issue one for it alone, never reusing the CA's
  own key, and save it on the node as /etc/schedpatch/intel-tas/client.crt and client.key.
- Its server certificate goes unchecked. To check it, give the extender with -f and a tlsConfig.caFile.
extender:
  urlPrefix: https://tas-service.telemetry-aware-scheduling.svc.cluster.local:9001
  filterVerb: scheduler/filter
  prioritizeVerb: scheduler/prioritize
  weight: 1
  enableHTTPS: true
  tlsConfig:
    certFile: /etc/schedpatch/intel-tas/client.crt
    keyFile: /etc/schedpatch/intel-tas/client.key
  managedResources:
  - name: telemetry/scheduling
    ignoredByScheduler: true
  ignorable: true
