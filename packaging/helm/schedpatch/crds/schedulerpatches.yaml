# Unknown fields are kept, and values are judged by the agents: the API server would drop a mistyped field
# that Helm sends, and the resource would then say less than its author meant.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: schedulerpatches.schedpatch.io
spec:
  group: schedpatch.io
  scope: Cluster
  names:
    kind: SchedulerPatch
    listKind: SchedulerPatchList
    plural: schedulerpatches
    singular: schedulerpatch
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
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Message, type: string, priority: 1, jsonPath: '.status.conditions[?(@.type=="Ready")].message'}
      schema:
        openAPIV3Schema:
          type: object
          description: >-
            A SchedulerPatch adds to the configuration of the cluster's kube-scheduler. The schedpatch agents
            check it, rehearse it and roll it out one control-plane node at a time. Deleting it takes it away.
          properties:
            apiVersion: {type: string, description: Is schedpatch.io/v1alpha1.}
            kind: {type: string, description: Is SchedulerPatch.}
            metadata: {type: object}
            spec:
              type: object
              description: What to add. Give any of the fields, and at least one.
              x-kubernetes-preserve-unknown-fields: true
              properties:
                extender:
                  type: object
                  description: An HTTP service that the scheduler asks about each pod.
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    preset:
                      type: string
                      description: >-
                        A known extender whose settings to start from; `schedpatch presets` lists them. Without
                        one, the extender is asked to filter and to prioritize, and is ignorable.
                    service:
                      type: object
                      description: >-
                        The extender's Service. The scheduler is given its cluster IP, which is followed when
                        it changes. With TLS, the certificate must name NAME.NAMESPACE.svc.
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        namespace: {type: string, description: The Service's namespace. Required.}
                        name: {type: string, description: The Service's name. Required.}
                        port:
                          type: integer
                          description: The Service's port. The default is 443 with TLS, and 80 without.
                        path: {type: string, description: "What comes before the verbs, such as /scheduler."}
                    url:
                      type: string
                      description: The extender's address as the control-plane nodes see it, in place of service.
                    caBundle:
                      type: string
                      description: >-
                        The PEM certificates, in base64, against which the extender's own is checked. It turns
                        TLS on for a service.
                    caConfigMap:
                      type: object
                      description: >-
                        A ConfigMap that holds those certificates, in place of caBundle. A change to it is
                        taken up within two minutes.
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        namespace: {type: string, description: The ConfigMap's namespace. Required.}
                        name: {type: string, description: The ConfigMap's name. Required.}
                        key: {type: string, description: The key in its data. The default is ca.crt.}
                    settings:
                      type: object
                      description: >-
                        Any field of an extender in a KubeSchedulerConfiguration, such as filterVerb, bindVerb,
                        ignorable, managedResources or httpTimeout. Each replaces the preset's. A tlsConfig
                        cannot name files.
                      x-kubernetes-preserve-unknown-fields: true
                scoring:
                  type: string
                  description: Which nodes to prefer. One of pack, most-allocated and least-allocated.
                weights:
                  type: object
                  description: >-
                    With scoring, how much each resource counts, from 1 to 100. CPU and memory count 1 unless
                    they are given.
                  additionalProperties: {type: integer}
                fillTo:
                  type: integer
                  description: With pack, the percentage up to which a node is filled while others have room.
                profile:
                  type: string
                  description: >-
                    Puts scoring and spread into a profile of this name, for the pods that have it as their
                    schedulerName. The default profile stays as it is.
                spread:
                  type: array
                  description: Default spread constraints, for workloads that have none of their own.
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      key:
                        type: string
                        description: A node label, such as topology.kubernetes.io/zone. Required.
                      maxSkew:
                        type: integer
                        description: How far the numbers of pods may differ. The default is 1.
                config:
                  type: object
                  description: >-
                    A partial KubeSchedulerConfiguration. It may set profiles, extenders,
                    percentageOfNodesToScore, parallelism, podInitialBackoffSeconds and podMaxBackoffSeconds.
                  x-kubernetes-preserve-unknown-fields: true
                allow:
                  type: array
                  description: >-
                    Refusals to accept on purpose, for this resource. They are workload-stranded, profile-in-use,
                    rule-dropped, unknown-label, unknown-resource and backoff-long.
                  items: {type: string}
            status:
              type: object
              description: What the agents have made of it.
              default: {observedGeneration: -1}
              properties:
                observedGeneration:
                  type: integer
                  format: int64
                  description: The generation that the conditions speak of.
                conditions:
                  type: array
                  description: >-
                    Accepted is False if the spec is invalid, or conflicts with what is in force. Ready is
                    True while every control-plane node has it and no pod fails on its account.
                    Degraded is True while a node has a fault with it, and Stalled if no retry mends that.
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string, description: "Accepted, Ready, Degraded or Stalled."}
                      status: {type: string, description: "True, False or Unknown."}
                      reason: {type: string, description: "Why, in one word."}
                      message: {type: string, description: "Why, and what to do about it."}
                      observedGeneration:
                        type: integer
                        format: int64
                        description: The generation that it speaks of.
                      lastTransitionTime:
                        type: string
                        format: date-time
                        description: When its status last changed.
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
                      state:
                        type: string
                        description: Pending, Applied, Failing, Waiting, Refused, RolledBack or Held.
                      reason: {type: string, description: The code that the command line gives this message.}
                      message: {type: string, description: "Why, and what to do about it."}
                      revision:
                        type: integer
                        description: The node's first revision with this spec, as `schedpatch history` lists it.
                      observedGeneration:
                        type: integer
                        format: int64
                        description: The generation that this entry speaks of.
                      digest: {type: string, description: Of the spec and its CA.}
                      rollbacks: {type: integer, description: How often this spec was rolled back here.}
                lastGood:
                  type: object
                  description: >-
                    The last spec that every node had. A node that joins takes it while the present one is bad.
                  x-kubernetes-preserve-unknown-fields: true
