summary: Dell csi-baremetal, for local drives
extender:
  urlPrefix: http://127.0.0.1:8889
  filterVerb: filter
  prioritizeVerb: prioritize
  weight: 1
  enableHTTPS: false
  nodeCacheCapable: false
  ignorable: true
  httpTimeout: 900ms
