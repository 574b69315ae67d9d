summary: TKE Galaxy, for floating pod addresses
notes:
- A Galaxy that reads only whole Node objects, as its older releases do, needs --set galaxy.nodeCacheCapable=false.
extender:
  urlPrefix: http://127.0.0.1:9040/v1
  filterVerb: filter
  bindVerb: bind
  weight: 1
  enableHTTPS: false
  nodeCacheCapable: true
  httpTimeout: 10s
  managedResources:
  - name: tke.cloud.tencent.com/eni-ip
    ignoredByScheduler: false
