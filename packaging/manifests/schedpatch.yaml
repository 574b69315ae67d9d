# Made from the Helm chart by packaging/manifests/render.sh. See docs/how-to/run-the-agent.md.
---
# Made by packaging/schema/generate.py.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: schedulerpatches.schedpatch.io}
spec:
  group: schedpatch.io
  scope: Cluster
  names: {kind: SchedulerPatch, listKind: SchedulerPatchList, plural: schedulerpatches, singular: schedulerpatch}
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: Accepted, type: string, jsonPath: '.status.conditions[?(@.type=="Accepted")].status'}
    - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
    - {name: Degraded, type: string, jsonPath: '.status.conditions[?(@.type=="Degraded")].status'}
    - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
    - {name: Previewed, type: string, jsonPath: '.status.conditions[?(@.type=="Previewed")].status'}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    - {name: Message, type: string, priority: 1, jsonPath: '.status.conditions[?(@.type=="Ready")].message'}
    schema:
      openAPIV3Schema:
        type: object
        description: A SchedulerPatch adds to the configuration of the cluster's kube-scheduler. The schedpatch agents check
          it, rehearse it and roll it out one control-plane node at a time. Deleting it takes it away.
        required: [spec]
        properties:
          apiVersion: {type: string, description: Is schedpatch.io/v1alpha1.}
          kind: {type: string, description: Is SchedulerPatch.}
          metadata: {type: object}
          spec:
            type: object
            description: What to add. Give any of the fields, and at least one.
            minProperties: 1
            properties:
              extender:
                type: object
                description: An HTTP service that the scheduler asks about each pod.
                properties:
                  preset:
                    type: string
                    description: A known extender whose settings to start from; `schedpatch presets` lists them. Without one,
                      the extender is asked to filter and to prioritize, and is ignorable.
                    enum: [csi, elastic-gpu, galaxy, gpu-admission, gpushare, hami, intel-gas, intel-tas, linstor, open-local,
                      stork, topolvm]
                  service:
                    type: object
                    description: The extender's Service. The scheduler is given its cluster IP, which is followed when it
                      changes. With TLS, the certificate must name NAME.NAMESPACE.svc.
                    required: [namespace, name]
                    properties:
                      namespace: {type: string, description: The Service's namespace.}
                      name: {type: string, description: The Service's name.}
                      port: {type: integer, minimum: 1, maximum: 65535, description: 'The Service''s port. The default is
                          443 with TLS, and 80 without.'}
                      path: {type: string, description: 'What comes before the verbs, such as /scheduler.'}
                    x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-validations:
                    - {rule: 'size(dyn(self)) <= (has(self.__namespace__) ? 1 : 0) + (has(self.name) ? 1 : 0) + (has(self.port)
                        ? 1 : 0) + (has(self.path) ? 1 : 0)', message: 'has an unknown field; the known ones are namespace,
                        name, port, path'}
                  url: {type: string, description: 'The extender''s address as the control-plane nodes see it, in place of
                      service.'}
                  caBundle: {type: string, description: 'The PEM certificates, in base64, against which the extender''s own
                      is checked. It turns TLS on for a service.'}
                  caConfigMap:
                    type: object
                    description: A ConfigMap that holds those certificates, in place of caBundle. A change to it is taken
                      up within two minutes.
                    required: [namespace, name]
                    properties:
                      namespace: {type: string, description: The ConfigMap's namespace.}
                      name: {type: string, description: The ConfigMap's name.}
                      key: {type: string, description: The key in its data. The default is ca.crt.}
                    x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-validations:
                    - {rule: 'size(dyn(self)) <= (has(self.__namespace__) ? 1 : 0) + (has(self.name) ? 1 : 0) + (has(self.key)
                        ? 1 : 0)', message: 'has an unknown field; the known ones are namespace, name, key'}
                  settings:
                    type: object
                    description: Any field of an extender in a KubeSchedulerConfiguration, such as filterVerb, bindVerb, ignorable,
                      managedResources or httpTimeout. Each replaces the preset's. A tlsConfig cannot name files.
                    properties:
                      urlPrefix: {type: string}
                      filterVerb: {type: string}
                      preemptVerb: {type: string}
                      prioritizeVerb: {type: string}
                      bindVerb: {type: string}
                      weight: {type: integer}
                      enableHTTPS: {type: boolean}
                      tlsConfig:
                        type: object
                        properties:
                          insecure: {type: boolean}
                          serverName: {type: string}
                          certData: {type: string}
                          keyData: {type: string}
                          caData: {type: string}
                        x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-validations:
                        - {rule: 'size(dyn(self)) <= (has(self.insecure) ? 1 : 0) + (has(self.serverName) ? 1 : 0) + (has(self.certData)
                            ? 1 : 0) + (has(self.keyData) ? 1 : 0) + (has(self.caData) ? 1 : 0)', message: 'has an unknown
                            field; the known ones are insecure, serverName, certData, keyData, caData'}
                      nodeCacheCapable: {type: boolean}
                      managedResources:
                        type: array
                        items:
                          type: object
                          properties:
                            name: {type: string}
                            ignoredByScheduler: {type: boolean}
                          x-kubernetes-preserve-unknown-fields: true
                          x-kubernetes-validations:
                          - {rule: 'size(dyn(self)) <= (has(self.name) ? 1 : 0) + (has(self.ignoredByScheduler) ? 1 : 0)',
                            message: 'has an unknown field; the known ones are name, ignoredByScheduler'}
                        maxItems: 256
                      ignorable: {type: boolean}
                      httpTimeout: {x-kubernetes-int-or-string: true, pattern: '^(0|\+?(([0-9]+\.?[0-9]*|\.[0-9]+)(ns|us|\xb5s|ms|s|m|h))+)$'}
                    x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-validations:
                    - {rule: 'size(dyn(self)) <= (has(self.urlPrefix) ? 1 : 0) + (has(self.filterVerb) ? 1 : 0) + (has(self.preemptVerb)
                        ? 1 : 0) + (has(self.prioritizeVerb) ? 1 : 0) + (has(self.bindVerb) ? 1 : 0) + (has(self.weight) ?
                        1 : 0) + (has(self.enableHTTPS) ? 1 : 0) + (has(self.tlsConfig) ? 1 : 0) + (has(self.nodeCacheCapable)
                        ? 1 : 0) + (has(self.managedResources) ? 1 : 0) + (has(self.ignorable) ? 1 : 0) + (has(self.httpTimeout)
                        ? 1 : 0)', message: 'has an unknown field; the known ones are urlPrefix, filterVerb, preemptVerb,
                        prioritizeVerb, bindVerb, weight, enableHTTPS, tlsConfig, nodeCacheCapable, managedResources, ignorable,
                        httpTimeout'}
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - {rule: 'size(dyn(self)) <= (has(self.preset) ? 1 : 0) + (has(self.service) ? 1 : 0) + (has(self.url) ? 1
                    : 0) + (has(self.caBundle) ? 1 : 0) + (has(self.caConfigMap) ? 1 : 0) + (has(self.settings) ? 1 : 0)',
                  message: 'has an unknown field; the known ones are preset, service, url, caBundle, caConfigMap, settings'}
              scoring:
                type: string
                description: Which nodes to prefer. One of pack, most-allocated and least-allocated.
                enum: [pack, most-allocated, least-allocated]
              weights:
                type: object
                description: With scoring, how much each resource counts, from 1 to 100. CPU and memory count 1 unless they
                  are given.
                additionalProperties: {type: integer, minimum: 1, maximum: 100}
              fillTo: {type: integer, minimum: 1, maximum: 100, description: 'With pack, the percentage up to which a node
                  is filled while others have room.'}
              profile: {type: string, description: 'Puts scoring and spread into a profile of this name, for the pods that
                  have it as their schedulerName. The default profile stays as it is.'}
              spread:
                type: array
                description: Default spread constraints, for workloads that have none of their own.
                items:
                  type: object
                  required: [key]
                  properties:
                    key: {type: string, description: 'A node label, such as topology.kubernetes.io/zone.'}
                    maxSkew: {type: integer, minimum: 1, description: How far the numbers of pods may differ. The default
                        is 1.}
                  x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-validations:
                  - {rule: 'size(dyn(self)) <= (has(self.key) ? 1 : 0) + (has(self.maxSkew) ? 1 : 0)', message: 'has an unknown
                      field; the known ones are key, maxSkew'}
                maxItems: 256
              config:
                type: object
                description: A partial KubeSchedulerConfiguration. It may set profiles, extenders, percentageOfNodesToScore,
                  parallelism, podInitialBackoffSeconds and podMaxBackoffSeconds.
                properties:
                  apiVersion: {type: string}
                  kind: {type: string}
                  profiles:
                    type: array
                    items:
                      type: object
                      properties:
                        schedulerName: {type: string}
                        percentageOfNodesToScore: {type: integer}
                        plugins:
                          type: object
                          properties:
                            multiPoint:
                              type: object
                              properties:
                                disabled:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      name: {type: string}
                                      weight: {type: integer}
                                    x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-validations:
                                    - {rule: 'size(dyn(self)) <= (has(self.name) ? 1 : 0) + (has(self.weight) ? 1 : 0)', message: 'has
                                        an unknown field; the known ones are name, weight'}
                                  maxItems: 256
                                enabled:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      name: {type: string}
                                      weight: {type: integer}
                                    x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-validations:
                                    - {rule: 'size(dyn(self)) <= (has(self.name) ? 1 : 0) + (has(self.weight) ? 1 : 0)', message: 'has
                                        an unknown field; the known ones are name, weight'}
                                  maxItems: 256
                              x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-validations:
                              - {rule: 'size(dyn(self)) <= (has(self.disabled) ? 1 : 0) + (has(self.enabled) ? 1 : 0)', message: 'has
                                  an unknown field; the known ones are disabled, enabled'}
                            preEnqueue:
                              type: object
                              properties:
                                disabled:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      name: {type: string}
                                      weight: {type: integer}
                                    x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-validations:
                                    - {rule: 'size(dyn(self)) <= (has(self.name) ? 1 : 0) + (has(self.weight) ? 1 : 0)', message: 'has
                                        an unknown field; the known ones are name, weight'}
                                  maxItems: 256
                                enabled:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      name: {type: string}
                                      weight: {type: integer}
                                    x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-validations:
                                    - {rule: 'size(dyn(self)) <= (has(self.name) ? 1 : 0) + (has(self.weight) ? 1 : 0)', message: 'has
                                        an unknown field; the known ones are name, weight'}
                                  maxItems: 256
                              x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-validations:
                              - {rule: 'size(dyn(self)) <= (has(self.disabled) ? 1 : 0) + (has(self.enabled) ? 1 : 0)', message: 'has
                                  an unknown field; the known ones are disabled, enabled'}
                            queueSort:
                              type: object
                              properties:
                                disabled:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      name: {type: string}
                                      weight: {type: integer}
                                    x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-validations:
                                    - {rule: 'size(dyn(self)) <= (has(self.name) ? 1 : 0) + (has(self.weight) ? 1 : 0)', message: 'has
                                        an unknown field; the known ones are name, weight'}
                                  maxItems: 256
                                enabled:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      name: {type: string}
                                      weight: {type: integer}
                                    x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-validations:
                                    - {rule: 'size(dyn(self)) <= (has(self.name) ? 1 : 0) + (has(self.weight) ? 1 : 0)', message: 'has
                                        an unknown field; the known ones are name, weight'}
                                  maxItems: 256
                              x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-validations:
                              - {rule: 'size(dyn(self)) <= (has(self.disabled) ? 1 : 0) + (has(self.enabled) ? 1 : 0)', message: 'has
                                  an unknown field; the known ones are disabled, enabled'}
                            preFilter:
                              type: object
                              properties:
                                disabled:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      name: {type: string}
                                      weight: {type: integer}
                                    x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-validations:
                                    - {rule: 'size(dyn(self)) <= (has(self.name) ? 1 : 0) + (has(self.weight) ? 1 : 0)', message: 'has
                                        an unknown field; the known ones are name, weight'}
                                  maxItems: 256
                                enabled:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      name: {type: string}
                                      weight: {type: integer}
                                    x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-validations:
                                    - {rule: 'size(dyn(self)) <= (has(self.name) ? 1 : 0) + (has(self.weight) ? 1 : 0)', message: 'has
                                        an unknown field; the known ones are name, weight'}
                                  maxItems: 256
                              x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-validations:
                              - {rule: 'size(dyn(self)) <= (has(self.disabled) ? 1 : 0) + (has(self.enabled) ? 1 : 0)', message: 'has
                                  an unknown field; the known ones are disabled, enabled'}
                            filter:
                              type: object
                              properties:
                                disabled:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      name: {type: string}
                                      weight: {type: integer}
                                    x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-validations:
                                    - {rule: 'size(dyn(self)) <= (has(self.name) ? 1 : 0) + (has(self.weight) ? 1 : 0)', message: 'has
                                        an unknown field; the known ones are name, weight'}
                                  maxItems: 256
                                enabled:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      name: {type: string}
                                      weight: {type: integer}
                                    x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-validations:
                                    - {rule: 'size(dyn(self)) <= (has(self.name) ? 1 : 0) + (has(self.weight) ? 1 : 0)', message: 'has
                                        an unknown field; the known ones are name, weight'}
                                  maxItems: 256
                              x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-validations:
                              - {rule: 'size(dyn(self)) <= (has(self.disabled) ? 1 : 0) + (has(self.enabled) ? 1 : 0)', message: 'has
                                  an unknown field; the known ones are disabled, enabled'}
                            postFilter:
                              type: object
                              properties:
                                disabled:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      name: {type: string}
                                      weight: {type: integer}
                                    x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-validations:
                                    - {rule: 'size(dyn(self)) <= (has(self.name) ? 1 : 0) + (has(self.weight) ? 1 : 0)', message: 'has
                                        an unknown field; the known ones are name, weight'}
                                  maxItems: 256
                                enabled:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      name: {type: string}
                                      weight: {type: integer}
                                    x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-validations:
                                    - {rule: 'size(dyn(self)) <= (has(self.name) ? 1 : 0) + (has(self.weight) ? 1 : 0)', message: 'has
                                        an unknown field; the known ones are name, weight'}
                                  maxItems: 256
                              x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-validations:
                              - {rule: 'size(dyn(self)) <= (has(self.disabled) ? 1 : 0) + (has(self.enabled) ? 1 : 0)', message: 'has
                                  an unknown field; the known ones are disabled, enabled'}
                            preScore:
                              type: object
                              properties:
                                disabled:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      name: {type: string}
                                      weight: {type: integer}
                                    x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-validations:
                                    - {rule: 'size(dyn(self)) <= (has(self.name) ? 1 : 0) + (has(self.weight) ? 1 : 0)', message: 'has
                                        an unknown field; the known ones are name, weight'}
                                  maxItems: 256
                                enabled:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      name: {type: string}
                                      weight: {type: integer}
                                    x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-validations:
                                    - {rule: 'size(dyn(self)) <= (has(self.name) ? 1 : 0) + (has(self.weight) ? 1 : 0)', message: 'has
                                        an unknown field; the known ones are name, weight'}
                                  maxItems: 256
                              x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-validations:
                              - {rule: 'size(dyn(self)) <= (has(self.disabled) ? 1 : 0) + (has(self.enabled) ? 1 : 0)', message: 'has
                                  an unknown field; the known ones are disabled, enabled'}
                            score:
                              type: object
                              properties:
                                disabled:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      name: {type: string}
                                      weight: {type: integer}
                                    x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-validations:
                                    - {rule: 'size(dyn(self)) <= (has(self.name) ? 1 : 0) + (has(self.weight) ? 1 : 0)', message: 'has
                                        an unknown field; the known ones are name, weight'}
                                  maxItems: 256
                                enabled:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      name: {type: string}
                                      weight: {type: integer}
                                    x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-validations:
                                    - {rule: 'size(dyn(self)) <= (has(self.name) ? 1 : 0) + (has(self.weight) ? 1 : 0)', message: 'has
                                        an unknown field; the known ones are name, weight'}
                                  maxItems: 256
                              x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-validations:
                              - {rule: 'size(dyn(self)) <= (has(self.disabled) ? 1 : 0) + (has(self.enabled) ? 1 : 0)', message: 'has
                                  an unknown field; the known ones are disabled, enabled'}
                            reserve:
                              type: object
                              properties:
                                disabled:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      name: {type: string}
                                      weight: {type: integer}
                                    x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-validations:
                                    - {rule: 'size(dyn(self)) <= (has(self.name) ? 1 : 0) + (has(self.weight) ? 1 : 0)', message: 'has
                                        an unknown field; the known ones are name, weight'}
                                  maxItems: 256
                                enabled:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      name: {type: string}
                                      weight: {type: integer}
                                    x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-validations:
                                    - {rule: 'size(dyn(self)) <= (has(self.name) ? 1 : 0) + (has(self.weight) ? 1 : 0)', message: 'has
                                        an unknown field; the known ones are name, weight'}
                                  maxItems: 256
                              x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-validations:
                              - {rule: 'size(dyn(self)) <= (has(self.disabled) ? 1 : 0) + (has(self.enabled) ? 1 : 0)', message: 'has
                                  an unknown field; the known ones are disabled, enabled'}
                            permit:
                              type: object
                              properties:
                                disabled:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      name: {type: string}
                                      weight: {type: integer}
                                    x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-validations:
                                    - {rule: 'size(dyn(self)) <= (has(self.name) ? 1 : 0) + (has(self.weight) ? 1 : 0)', message: 'has
                                        an unknown field; the known ones are name, weight'}
                                  maxItems: 256
                                enabled:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      name: {type: string}
                                      weight: {type: integer}
                                    x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-validations:
                                    - {rule: 'size(dyn(self)) <= (has(self.name) ? 1 : 0) + (has(self.weight) ? 1 : 0)', message: 'has
                                        an unknown field; the known ones are name, weight'}
                                  maxItems: 256
                              x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-validations:
                              - {rule: 'size(dyn(self)) <= (has(self.disabled) ? 1 : 0) + (has(self.enabled) ? 1 : 0)', message: 'has
                                  an unknown field; the known ones are disabled, enabled'}
                            preBind:
                              type: object
                              properties:
                                disabled:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      name: {type: string}
                                      weight: {type: integer}
                                    x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-validations:
                                    - {rule: 'size(dyn(self)) <= (has(self.name) ? 1 : 0) + (has(self.weight) ? 1 : 0)', message: 'has
                                        an unknown field; the known ones are name, weight'}
                                  maxItems: 256
                                enabled:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      name: {type: string}
                                      weight: {type: integer}
                                    x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-validations:
                                    - {rule: 'size(dyn(self)) <= (has(self.name) ? 1 : 0) + (has(self.weight) ? 1 : 0)', message: 'has
                                        an unknown field; the known ones are name, weight'}
                                  maxItems: 256
                              x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-validations:
                              - {rule: 'size(dyn(self)) <= (has(self.disabled) ? 1 : 0) + (has(self.enabled) ? 1 : 0)', message: 'has
                                  an unknown field; the known ones are disabled, enabled'}
                            bind:
                              type: object
                              properties:
                                disabled:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      name: {type: string}
                                      weight: {type: integer}
                                    x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-validations:
                                    - {rule: 'size(dyn(self)) <= (has(self.name) ? 1 : 0) + (has(self.weight) ? 1 : 0)', message: 'has
                                        an unknown field; the known ones are name, weight'}
                                  maxItems: 256
                                enabled:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      name: {type: string}
                                      weight: {type: integer}
                                    x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-validations:
                                    - {rule: 'size(dyn(self)) <= (has(self.name) ? 1 : 0) + (has(self.weight) ? 1 : 0)', message: 'has
                                        an unknown field; the known ones are name, weight'}
                                  maxItems: 256
                              x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-validations:
                              - {rule: 'size(dyn(self)) <= (has(self.disabled) ? 1 : 0) + (has(self.enabled) ? 1 : 0)', message: 'has
                                  an unknown field; the known ones are disabled, enabled'}
                            postBind:
                              type: object
                              properties:
                                disabled:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      name: {type: string}
                                      weight: {type: integer}
                                    x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-validations:
                                    - {rule: 'size(dyn(self)) <= (has(self.name) ? 1 : 0) + (has(self.weight) ? 1 : 0)', message: 'has
                                        an unknown field; the known ones are name, weight'}
                                  maxItems: 256
                                enabled:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      name: {type: string}
                                      weight: {type: integer}
                                    x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-validations:
                                    - {rule: 'size(dyn(self)) <= (has(self.name) ? 1 : 0) + (has(self.weight) ? 1 : 0)', message: 'has
                                        an unknown field; the known ones are name, weight'}
                                  maxItems: 256
                              x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-validations:
                              - {rule: 'size(dyn(self)) <= (has(self.disabled) ? 1 : 0) + (has(self.enabled) ? 1 : 0)', message: 'has
                                  an unknown field; the known ones are disabled, enabled'}
                            unreserve:
                              type: object
                              properties:
                                disabled:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      name: {type: string}
                                      weight: {type: integer}
                                    x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-validations:
                                    - {rule: 'size(dyn(self)) <= (has(self.name) ? 1 : 0) + (has(self.weight) ? 1 : 0)', message: 'has
                                        an unknown field; the known ones are name, weight'}
                                  maxItems: 256
                                enabled:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      name: {type: string}
                                      weight: {type: integer}
                                    x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-validations:
                                    - {rule: 'size(dyn(self)) <= (has(self.name) ? 1 : 0) + (has(self.weight) ? 1 : 0)', message: 'has
                                        an unknown field; the known ones are name, weight'}
                                  maxItems: 256
                              x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-validations:
                              - {rule: 'size(dyn(self)) <= (has(self.disabled) ? 1 : 0) + (has(self.enabled) ? 1 : 0)', message: 'has
                                  an unknown field; the known ones are disabled, enabled'}
                            placementGenerate:
                              type: object
                              properties:
                                disabled:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      name: {type: string}
                                      weight: {type: integer}
                                    x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-validations:
                                    - {rule: 'size(dyn(self)) <= (has(self.name) ? 1 : 0) + (has(self.weight) ? 1 : 0)', message: 'has
                                        an unknown field; the known ones are name, weight'}
                                  maxItems: 256
                                enabled:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      name: {type: string}
                                      weight: {type: integer}
                                    x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-validations:
                                    - {rule: 'size(dyn(self)) <= (has(self.name) ? 1 : 0) + (has(self.weight) ? 1 : 0)', message: 'has
                                        an unknown field; the known ones are name, weight'}
                                  maxItems: 256
                              x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-validations:
                              - {rule: 'size(dyn(self)) <= (has(self.disabled) ? 1 : 0) + (has(self.enabled) ? 1 : 0)', message: 'has
                                  an unknown field; the known ones are disabled, enabled'}
                            placementScore:
                              type: object
                              properties:
                                disabled:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      name: {type: string}
                                      weight: {type: integer}
                                    x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-validations:
                                    - {rule: 'size(dyn(self)) <= (has(self.name) ? 1 : 0) + (has(self.weight) ? 1 : 0)', message: 'has
                                        an unknown field; the known ones are name, weight'}
                                  maxItems: 256
                                enabled:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      name: {type: string}
                                      weight: {type: integer}
                                    x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-validations:
                                    - {rule: 'size(dyn(self)) <= (has(self.name) ? 1 : 0) + (has(self.weight) ? 1 : 0)', message: 'has
                                        an unknown field; the known ones are name, weight'}
                                  maxItems: 256
                              x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-validations:
                              - {rule: 'size(dyn(self)) <= (has(self.disabled) ? 1 : 0) + (has(self.enabled) ? 1 : 0)', message: 'has
                                  an unknown field; the known ones are disabled, enabled'}
                            podGroupPostFilter:
                              type: object
                              properties:
                                disabled:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      name: {type: string}
                                      weight: {type: integer}
                                    x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-validations:
                                    - {rule: 'size(dyn(self)) <= (has(self.name) ? 1 : 0) + (has(self.weight) ? 1 : 0)', message: 'has
                                        an unknown field; the known ones are name, weight'}
                                  maxItems: 256
                                enabled:
                                  type: array
                                  items:
                                    type: object
                                    properties:
                                      name: {type: string}
                                      weight: {type: integer}
                                    x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-validations:
                                    - {rule: 'size(dyn(self)) <= (has(self.name) ? 1 : 0) + (has(self.weight) ? 1 : 0)', message: 'has
                                        an unknown field; the known ones are name, weight'}
                                  maxItems: 256
                              x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-validations:
                              - {rule: 'size(dyn(self)) <= (has(self.disabled) ? 1 : 0) + (has(self.enabled) ? 1 : 0)', message: 'has
                                  an unknown field; the known ones are disabled, enabled'}
                          x-kubernetes-preserve-unknown-fields: true
                          x-kubernetes-validations:
                          - {rule: 'size(dyn(self)) <= (has(self.multiPoint) ? 1 : 0) + (has(self.preEnqueue) ? 1 : 0) + (has(self.queueSort)
                              ? 1 : 0) + (has(self.preFilter) ? 1 : 0) + (has(self.filter) ? 1 : 0) + (has(self.postFilter)
                              ? 1 : 0) + (has(self.preScore) ? 1 : 0) + (has(self.score) ? 1 : 0) + (has(self.reserve) ? 1
                              : 0) + (has(self.permit) ? 1 : 0) + (has(self.preBind) ? 1 : 0) + (has(self.bind) ? 1 : 0) +
                              (has(self.postBind) ? 1 : 0) + (has(self.unreserve) ? 1 : 0) + (has(self.placementGenerate)
                              ? 1 : 0) + (has(self.placementScore) ? 1 : 0) + (has(self.podGroupPostFilter) ? 1 : 0)', message: 'has
                              an unknown field; the known ones are multiPoint, preEnqueue, queueSort, preFilter, filter, postFilter,
                              preScore, score, reserve, permit, preBind, bind, postBind, unreserve, placementGenerate, placementScore,
                              podGroupPostFilter'}
                        pluginConfig:
                          type: array
                          items:
                            type: object
                            properties:
                              name: {type: string}
                              args: {type: object, x-kubernetes-preserve-unknown-fields: true}
                            x-kubernetes-preserve-unknown-fields: true
                            x-kubernetes-validations:
                            - {rule: 'size(dyn(self)) <= (has(self.name) ? 1 : 0) + (has(self.args) ? 1 : 0)', message: 'has
                                an unknown field; the known ones are name, args'}
                          maxItems: 256
                      x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-validations:
                      - {rule: 'size(dyn(self)) <= (has(self.schedulerName) ? 1 : 0) + (has(self.percentageOfNodesToScore)
                          ? 1 : 0) + (has(self.plugins) ? 1 : 0) + (has(self.pluginConfig) ? 1 : 0)', message: 'has an unknown
                          field; the known ones are schedulerName, percentageOfNodesToScore, plugins, pluginConfig'}
                    maxItems: 256
                  extenders:
                    type: array
                    items:
                      type: object
                      properties:
                        urlPrefix: {type: string}
                        filterVerb: {type: string}
                        preemptVerb: {type: string}
                        prioritizeVerb: {type: string}
                        bindVerb: {type: string}
                        weight: {type: integer}
                        enableHTTPS: {type: boolean}
                        tlsConfig:
                          type: object
                          properties:
                            insecure: {type: boolean}
                            serverName: {type: string}
                            certData: {type: string}
                            keyData: {type: string}
                            caData: {type: string}
                          x-kubernetes-preserve-unknown-fields: true
                          x-kubernetes-validations:
                          - {rule: 'size(dyn(self)) <= (has(self.insecure) ? 1 : 0) + (has(self.serverName) ? 1 : 0) + (has(self.certData)
                              ? 1 : 0) + (has(self.keyData) ? 1 : 0) + (has(self.caData) ? 1 : 0)', message: 'has an unknown
                              field; the known ones are insecure, serverName, certData, keyData, caData'}
                        nodeCacheCapable: {type: boolean}
                        managedResources:
                          type: array
                          items:
                            type: object
                            properties:
                              name: {type: string}
                              ignoredByScheduler: {type: boolean}
                            x-kubernetes-preserve-unknown-fields: true
                            x-kubernetes-validations:
                            - {rule: 'size(dyn(self)) <= (has(self.name) ? 1 : 0) + (has(self.ignoredByScheduler) ? 1 : 0)',
                              message: 'has an unknown field; the known ones are name, ignoredByScheduler'}
                          maxItems: 256
                        ignorable: {type: boolean}
                        httpTimeout: {x-kubernetes-int-or-string: true, pattern: '^(0|\+?(([0-9]+\.?[0-9]*|\.[0-9]+)(ns|us|\xb5s|ms|s|m|h))+)$'}
                      x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-validations:
                      - {rule: 'size(dyn(self)) <= (has(self.urlPrefix) ? 1 : 0) + (has(self.filterVerb) ? 1 : 0) + (has(self.preemptVerb)
                          ? 1 : 0) + (has(self.prioritizeVerb) ? 1 : 0) + (has(self.bindVerb) ? 1 : 0) + (has(self.weight)
                          ? 1 : 0) + (has(self.enableHTTPS) ? 1 : 0) + (has(self.tlsConfig) ? 1 : 0) + (has(self.nodeCacheCapable)
                          ? 1 : 0) + (has(self.managedResources) ? 1 : 0) + (has(self.ignorable) ? 1 : 0) + (has(self.httpTimeout)
                          ? 1 : 0)', message: 'has an unknown field; the known ones are urlPrefix, filterVerb, preemptVerb,
                          prioritizeVerb, bindVerb, weight, enableHTTPS, tlsConfig, nodeCacheCapable, managedResources, ignorable,
                          httpTimeout'}
                    maxItems: 256
                  percentageOfNodesToScore: {type: integer}
                  parallelism: {type: integer}
                  podInitialBackoffSeconds: {type: integer}
                  podMaxBackoffSeconds: {type: integer}
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - {rule: 'size(dyn(self)) <= (has(self.apiVersion) ? 1 : 0) + (has(self.kind) ? 1 : 0) + (has(self.profiles)
                    ? 1 : 0) + (has(self.extenders) ? 1 : 0) + (has(self.percentageOfNodesToScore) ? 1 : 0) + (has(self.parallelism)
                    ? 1 : 0) + (has(self.podInitialBackoffSeconds) ? 1 : 0) + (has(self.podMaxBackoffSeconds) ? 1 : 0)', message: 'has
                    an unknown field; the known ones are apiVersion, kind, profiles, extenders, percentageOfNodesToScore,
                    parallelism, podInitialBackoffSeconds, podMaxBackoffSeconds'}
              allow:
                type: array
                description: Refusals to accept on purpose, for this resource. They are workload-stranded, profile-in-use,
                  rule-dropped, unknown-label, unknown-resource and backoff-long.
                items:
                  type: string
                  enum: [workload-stranded, profile-in-use, rule-dropped, unknown-label, unknown-resource, backoff-long]
                maxItems: 256
              preview: {type: boolean, description: 'Only check and rehearse the spec, and put the result into status.preview.
                  What is in force stays.'}
            x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-validations:
            - {rule: 'size(dyn(self)) <= (has(self.extender) ? 1 : 0) + (has(self.scoring) ? 1 : 0) + (has(self.weights) ?
                1 : 0) + (has(self.fillTo) ? 1 : 0) + (has(self.profile) ? 1 : 0) + (has(self.spread) ? 1 : 0) + (has(self.config)
                ? 1 : 0) + (has(self.allow) ? 1 : 0) + (has(self.preview) ? 1 : 0)', message: 'has an unknown field; the known
                ones are extender, scoring, weights, fillTo, profile, spread, config, allow, preview'}
          status:
            type: object
            description: What the agents have made of it.
            default: {observedGeneration: -1}
            properties:
              observedGeneration: {type: integer, format: int64, description: The generation that the conditions speak of.}
              conditions:
                type: array
                description: Accepted is False if the spec is invalid, or conflicts with what is in force. Ready is True while
                  every control-plane node has it and no pod fails on its account. Degraded is True while a node has a fault
                  with it, and Stalled if no retry mends that. A preview becomes Previewed, and never Ready.
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [type]
                items:
                  type: object
                  required: [type, status]
                  properties:
                    type: {type: string, description: 'Accepted, Ready, Degraded, Stalled or Previewed.'}
                    status: {type: string, description: 'True, False or Unknown.'}
                    reason: {type: string, description: 'Why, in one word.'}
                    message: {type: string, description: 'Why, and what to do about it.'}
                    observedGeneration: {type: integer, format: int64, description: The generation that it speaks of.}
                    lastTransitionTime: {type: string, format: date-time, description: When its status last changed.}
              nodes:
                type: array
                description: How each control-plane node stands.
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [name]
                items:
                  type: object
                  required: [name]
                  properties:
                    name: {type: string, description: The node's name.}
                    state: {type: string, description: 'Pending, Applied, Previewed, Failing, Waiting, Refused, RolledBack
                        or Held.'}
                    reason: {type: string, description: The code that the command line gives this message.}
                    message: {type: string, description: 'Why, and what to do about it.'}
                    revision: {type: integer, description: 'The node''s first revision with this spec, as `schedpatch history`
                        lists it.'}
                    observedGeneration: {type: integer, format: int64, description: The generation that this entry speaks
                        of.}
                    digest: {type: string, description: Of the spec and its CA.}
                    rollbacks: {type: integer, description: How often this spec was rolled back here.}
              lastGood: {type: object, description: The last spec that every node had. A node that joins takes it while the
                  present one is bad., x-kubernetes-preserve-unknown-fields: true}
              preview:
                type: object
                description: With spec.preview, what the spec would do. Secrets are masked.
                properties:
                  node: {type: string, description: 'The first node that checked it, or one that refuses it.'}
                  observedGeneration: {type: integer, format: int64, description: The generation that it speaks of.}
                  diff: {type: string, description: How the node's files would change.}
                  findings:
                    type: array
                    description: What the checks found. An error is a refusal.
                    items:
                      type: object
                      properties:
                        severity: {type: string, description: 'Is note, warning or error.'}
                        code: {type: string, description: A stable name for its kind.}
                        message: {type: string, description: What was found.}
                        where: {type: string, description: The field or file.}
                        remedy: {type: string, description: What to do about it.}
                  workloads:
                    type: array
                    description: The workloads that would lose nodes, worst first.
                    items:
                      type: object
                      properties:
                        workload: {type: string, description: Its kind and name.}
                        nodesBefore: {type: integer, description: How many nodes it may use now.}
                        nodesAfter: {type: integer, description: How many it could use afterwards.}
                        lostNodes:
                          type: array
                          items: {type: string}
                          description: The first few that it loses.
                        misplacedPods:
                          type: array
                          items: {type: string}
                          description: Its pods on those nodes.
        x-kubernetes-preserve-unknown-fields: true
        x-kubernetes-validations:
        - {rule: 'size(dyn(self)) <= (has(self.apiVersion) ? 1 : 0) + (has(self.kind) ? 1 : 0) + (has(self.metadata) ? 1 :
            0) + (has(self.spec) ? 1 : 0) + (has(self.status) ? 1 : 0)', message: 'has an unknown field; the known ones are
            apiVersion, kind, metadata, spec, status'}

---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: schedpatch
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: schedpatch
    app.kubernetes.io/version: "0.3.0"
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: schedpatch
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: schedpatch
    app.kubernetes.io/version: "0.3.0"
data:
  patches.conf: |
    # One option a line, such as: --extender csi
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: schedpatch
  labels:
    app.kubernetes.io/name: schedpatch
    app.kubernetes.io/version: "0.3.0"
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list]
  # To follow the address of an extender that is named by its Service, in any namespace.
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list, watch]
  - apiGroups: [schedpatch.io]
    resources: [schedulerpatches]
    verbs: [list, watch]
  - apiGroups: [schedpatch.io]
    resources: [schedulerpatches/status]
    verbs: [update]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [schedulerpatches.schedpatch.io]
    verbs: [get, list, watch]
  # For a SchedulerPatch's caConfigMap, in any namespace.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get]
---
# These two are for people, and are bound to nobody. See docs/explanation/security.md.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: schedpatch-viewer
  labels:
    app.kubernetes.io/name: schedpatch
    app.kubernetes.io/version: "0.3.0"
rules:
  - apiGroups: [schedpatch.io]
    resources: [schedulerpatches]
    verbs: [get, list, watch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [schedulerpatches.schedpatch.io]
    verbs: [get]
  # What the agents publish, and who leads.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [schedpatch-status, schedpatch-agents, schedpatch-revisions]
    verbs: [get]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [kube-scheduler]
    verbs: [get]
  # What a scheduler reads, for `simulate` and `explain`.
  - apiGroups: [""]
    resources: [nodes, pods, namespaces, services, replicationcontrollers, persistentvolumeclaims, persistentvolumes, limitranges]
    verbs: [list]
  - {apiGroups: [apps], resources: [replicasets, statefulsets], verbs: [list]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses, csinodes, csidrivers, csistoragecapacities], verbs: [list]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list]}
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: schedpatch-editor
  labels:
    app.kubernetes.io/name: schedpatch
    app.kubernetes.io/version: "0.3.0"
rules:
  - apiGroups: [schedpatch.io]
    resources: [schedulerpatches]
    verbs: [create, update, patch, delete, deletecollection]
  - apiGroups: [schedpatch.io]
    resources: [schedulerpatches]
    verbs: [get, list, watch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [schedulerpatches.schedpatch.io]
    verbs: [get]
  # What the agents publish, and who leads.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [schedpatch-status, schedpatch-agents, schedpatch-revisions]
    verbs: [get]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [kube-scheduler]
    verbs: [get]
  # What a scheduler reads, for `simulate` and `explain`.
  - apiGroups: [""]
    resources: [nodes, pods, namespaces, services, replicationcontrollers, persistentvolumeclaims, persistentvolumes, limitranges]
    verbs: [list]
  - {apiGroups: [apps], resources: [replicasets, statefulsets], verbs: [list]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses, csinodes, csidrivers, csistoragecapacities], verbs: [list]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list]}
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: schedpatch
  labels:
    app.kubernetes.io/name: schedpatch
    app.kubernetes.io/version: "0.3.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: schedpatch}
subjects:
  - {kind: ServiceAccount, name: schedpatch, namespace: "kube-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: schedpatch
  namespace: kube-system
  labels:
    app.kubernetes.io/name: schedpatch
    app.kubernetes.io/version: "0.3.0"
rules:
  # A server-side apply names its object, so even `create` can be limited to it.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [schedpatch-status, schedpatch-agents, schedpatch-revisions]
    verbs: [get, create, patch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kubeadm-config, scheduler-policy]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  # The canary pod, and the Job that takes it away if the agent is killed.
  - apiGroups: [""]
    resources: [pods]
    resourceNames: [schedpatch-canary]
    verbs: [get, create, patch, delete]
  - apiGroups: [batch]
    resources: [jobs]
    resourceNames: [schedpatch-canary]
    verbs: [create, patch, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [kube-scheduler]
    verbs: [get]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [schedpatch-rollout]
    verbs: [get, update]
  # RBAC cannot limit a plain `create` by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: schedpatch-input
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: schedpatch
    app.kubernetes.io/version: "0.3.0"
rules:
  # The age of its own ConfigMap tells the agent a new install from a restart.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [schedpatch]
    verbs: [get]
  # The uninstall Job starts any agent that a broken scheduler has left Pending.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods/binding]
    verbs: [create]
---
# Events about a Node or a SchedulerPatch belong in `default`.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: schedpatch-events
  namespace: default
  labels:
    app.kubernetes.io/name: schedpatch
    app.kubernetes.io/version: "0.3.0"
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: schedpatch
  namespace: kube-system
  labels:
    app.kubernetes.io/name: schedpatch
    app.kubernetes.io/version: "0.3.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: schedpatch}
subjects:
  - {kind: ServiceAccount, name: schedpatch, namespace: "kube-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: schedpatch-input
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: schedpatch
    app.kubernetes.io/version: "0.3.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: schedpatch-input}
subjects:
  - {kind: ServiceAccount, name: schedpatch, namespace: "kube-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: schedpatch-events
  namespace: default
  labels:
    app.kubernetes.io/name: schedpatch
    app.kubernetes.io/version: "0.3.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: schedpatch-events}
subjects:
  - {kind: ServiceAccount, name: schedpatch, namespace: "kube-system"}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: schedpatch
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: schedpatch
    app.kubernetes.io/version: "0.3.0"
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: schedpatch
      app.kubernetes.io/component: agent
  template:
    # No checksum of the patches: they arrive through the volume, so that they replace no pod.
    metadata:
      labels:
        app.kubernetes.io/name: schedpatch
        app.kubernetes.io/version: "0.3.0"
        app.kubernetes.io/component: agent
    spec:
      serviceAccountName: schedpatch
      hostNetwork: true
      enableServiceLinks: false
      priorityClassName: "system-node-critical"
      tolerations:
        - key: node-role.kubernetes.io/control-plane
          operator: Exists
        - key: node-role.kubernetes.io/master
          operator: Exists
        - key: node-role.kubernetes.io/etcd
          operator: Exists
        - key: CriticalAddonsOnly
          operator: Exists
      hostPID: true
      # A change that is under way is rolled back first.
      terminationGracePeriodSeconds: 300
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            # Any value: it is empty on kubeadm, and "true" on k3s and RKE2.
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: node-role.kubernetes.io/control-plane, operator: Exists}
      containers:
        - name: agent
          image: "localhost/schedpatch:0.3.0"
          imagePullPolicy: IfNotPresent
          args:
            - agent
            - --root=/host
            - --patch-dir=/etc/schedpatch
            - "--listen=127.0.0.1:10269"
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            - {name: SCHEDPATCH_CONFIGMAP, value: "kube-system/schedpatch"}
          ports:
            - {name: metrics, containerPort: 10269}
          # Seldom, since answering them is most of an idle agent's work.
          readinessProbe:
            httpGet: {host: 127.0.0.1, port: metrics, path: /readyz}
            periodSeconds: 30
            timeoutSeconds: 5
            failureThreshold: 2
          livenessProbe:
            httpGet: {host: 127.0.0.1, port: metrics, path: /healthz}
            initialDelaySeconds: 60
            periodSeconds: 120
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 5m
              memory: 64Mi
          # docs/explanation/security.md explains each of these.
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [CHOWN, DAC_OVERRIDE, FOWNER, KILL, SETGID, SETUID, SYS_CHROOT, SYS_PTRACE]
            seccompProfile: {type: RuntimeDefault}
            seLinuxOptions: {type: spc_t}
            appArmorProfile: {type: Unconfined}
          volumeMounts:
            - {name: host, mountPath: /host, mountPropagation: HostToContainer}
            - {name: input, mountPath: /etc/schedpatch, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: host
          hostPath: {path: /, type: Directory}
        - name: input
          projected:
            sources:
              # Not optional: if it is deleted, the agents keep its last content and do not unpatch.
              - configMap: {name: schedpatch}
              - configMap: {name: schedpatch-retire, optional: true}
        - name: tmp
          emptyDir: {}
