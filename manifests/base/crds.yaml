# Generated from src/api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: pools.nodepool.dev
spec:
  group: nodepool.dev
  names:
    categories:
    - nodepool
    kind: Pool
    plural: pools
    singular: pool
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.namespace
      name: Namespace
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.nodes
      name: Nodes
      type: integer
    - jsonPath: .spec.limits.nodes
      name: Max
      type: string
    - jsonPath: .status.queued
      name: Queued
      type: integer
    - jsonPath: .status.used.cpu
      name: CPU
      type: string
    - jsonPath: .status.used.memory
      name: Memory
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.status=="False")].message
      name: Problem
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: One namespace, its policy and limits, and the kinds of node that it offers.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: One namespace, its policy and limits, and the kinds of node that it offers.
            properties:
              admins:
                description: Who may use every label and act on anyone's node. Cluster admins may act on them too.
                items:
                  description: A user, group or ServiceAccount, as in a RoleBinding.
                  properties:
                    apiGroup:
                      description: Ignored; accepted so that subjects can be copied from a RoleBinding.
                      maxLength: 262144
                      type: string
                    kind:
                      description: What the name names.
                      enum:
                      - User
                      - Group
                      - ServiceAccount
                      type: string
                    name:
                      description: The name, as the API server authenticates it.
                      maxLength: 262144
                      type: string
                    namespace:
                      description: A ServiceAccount's namespace.
                      maxLength: 262144
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                maxItems: 512
                type: array
              allowedImages:
                description: "Registries (`quay.io`, `quay.io/team`) or patterns (`*.example.com/ci/*`) that images must match. Default: any."
                items:
                  maxLength: 262144
                  type: string
                maxItems: 512
                type: array
              allowedPriorityClasses:
                description: The same for priority classes. Only a label can grant a system class.
                items:
                  maxLength: 262144
                  type: string
                maxItems: 512
                type: array
              allowedSecrets:
                description: "Names or patterns (`ci-*`) of the Secrets that workloads may name, beside their label's. `[]` allows none. Default: any."
                items:
                  maxLength: 262144
                  type: string
                maxItems: 512
                type: array
              allowedServiceAccounts:
                description: The same for ServiceAccounts. `default` is always allowed.
                items:
                  maxLength: 262144
                  type: string
                maxItems: 512
                type: array
              allowedTolerations:
                description: The same for the taints that workloads may tolerate, each as KEY or KEY=VALUE.
                items:
                  maxLength: 262144
                  type: string
                maxItems: 512
                type: array
              defaults:
                description: Resources for containers and VMs that state none.
                properties:
                  limits:
                    additionalProperties:
                      maxLength: 64
                      title: quantity
                      x-kubernetes-preserve-unknown-fields: true
                    description: Limits, by resource name.
                    maxProperties: 512
                    type: object
                  requests:
                    additionalProperties:
                      maxLength: 64
                      title: quantity
                      x-kubernetes-preserve-unknown-fields: true
                    description: Requests, by resource name.
                    maxProperties: 512
                    type: object
                type: object
              delegates:
                description: Shared accounts that may act for tenants.
                items:
                  properties:
                    tenants:
                      description: Names or patterns (`team-*`) of the tenants that they may act for.
                      items:
                        maxLength: 262144
                        type: string
                      maxItems: 512
                      type: array
                    users:
                      description: The accounts.
                      items:
                        description: A user, group or ServiceAccount, as in a RoleBinding.
                        properties:
                          apiGroup:
                            description: Ignored; accepted so that subjects can be copied from a RoleBinding.
                            maxLength: 262144
                            type: string
                          kind:
                            description: What the name names.
                            enum:
                            - User
                            - Group
                            - ServiceAccount
                            type: string
                          name:
                            description: The name, as the API server authenticates it.
                            maxLength: 262144
                            type: string
                          namespace:
                            description: A ServiceAccount's namespace.
                            maxLength: 262144
                            type: string
                        required:
                        - kind
                        - name
                        type: object
                      maxItems: 512
                      type: array
                  type: object
                maxItems: 512
                type: array
              enforcement:
                description: "Warn gives workloads labels and warnings only: no gate, no denial, no changed resources. Default: Enforce."
                enum:
                - Enforce
                - Warn
                type: string
              labels:
                description: The kinds of node on offer.
                items:
                  description: Exactly one of `pod`, `namespace`, `vm` and `cluster` must be set.
                  properties:
                    annotations:
                      additionalProperties:
                        maxLength: 262144
                        type: string
                      description: Annotations for the node.
                      maxProperties: 512
                      type: object
                    cluster:
                      description: The node is a kubeadm cluster of virtual machines.
                      properties:
                        cni:
                          description: "The network plugin: an https URL of a manifest, or the manifest itself. Default: none; the image brings one."
                          maxLength: 262144
                          type: string
                        controlPlane:
                          description: The one control-plane VM.
                          properties:
                            affinity:
                              description: As in a pod.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            authorizedKeys:
                              description: Public keys that may log in too.
                              items:
                                maxLength: 262144
                                type: string
                              maxItems: 512
                              type: array
                            cloudInit:
                              description: Your own cloud-config, as a map. Ours is merged into it, and lists are joined.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            cpu:
                              description: "Virtual CPUs, as sockets. Default: the label's or the pool's cpu request, rounded up, else 1."
                              minimum: 0
                              type: integer
                            dataSource:
                              description: A CDI DataSource to clone and boot from, instead of `image`.
                              properties:
                                accessMode:
                                  description: The clone's access mode. Needed for storage that CDI does not know, as on k3s and kind.
                                  enum:
                                  - ReadWriteOnce
                                  - ReadWriteMany
                                  - ReadWriteOncePod
                                  type: string
                                name:
                                  description: The DataSource's name.
                                  maxLength: 262144
                                  type: string
                                namespace:
                                  description: "Its namespace. Default: the pool's."
                                  maxLength: 262144
                                  type: string
                                size:
                                  description: "The size of the clone. Default: that of the source."
                                  maxLength: 64
                                  title: quantity
                                  x-kubernetes-preserve-unknown-fields: true
                                storageClass:
                                  description: The storage class of the clone.
                                  maxLength: 262144
                                  type: string
                              type: object
                            disks:
                              description: More disks.
                              items:
                                description: Blank, unless one of `image`, `snapshot` and `volume` is set.
                                properties:
                                  accessMode:
                                    description: A persistent disk's access mode. Needed for storage that CDI does not know, as on k3s and kind.
                                    enum:
                                    - ReadWriteOnce
                                    - ReadWriteMany
                                    - ReadWriteOncePod
                                    type: string
                                  bootOrder:
                                    description: 1 boots first. The label's `image` or `dataSource` takes the first number that no disk has.
                                    minimum: 0
                                    type: integer
                                  bus:
                                    description: "Default: virtio."
                                    enum:
                                    - virtio
                                    - sata
                                    - scsi
                                    - usb
                                    type: string
                                  image:
                                    description: A container disk.
                                    maxLength: 262144
                                    type: string
                                  keep:
                                    description: Leave the disk behind when the VM goes, if anyone has held the VM.
                                    type: boolean
                                  name:
                                    description: The disk's name, which is also its serial number in the guest.
                                    maxLength: 262144
                                    type: string
                                  size:
                                    description: Required for a blank disk. With `image`, it makes a persistent copy of that size.
                                    maxLength: 64
                                    title: quantity
                                    x-kubernetes-preserve-unknown-fields: true
                                  snapshot:
                                    description: A VolumeSnapshot to restore, as NAMESPACE/NAME, or NAME in the pool's namespace.
                                    maxLength: 262144
                                    type: string
                                  storageClass:
                                    description: The storage class of a persistent disk.
                                    maxLength: 262144
                                    type: string
                                  volume:
                                    description: An existing PersistentVolumeClaim. It is never deleted.
                                    maxLength: 262144
                                    type: string
                                type: object
                              maxItems: 512
                              type: array
                            image:
                              description: The container disk to boot from. It must run cloud-init and an SSH server.
                              maxLength: 262144
                              type: string
                            imagePullPolicy:
                              description: When to pull container disks.
                              enum:
                              - IfNotPresent
                              - Always
                              - Never
                              type: string
                            imagePullSecret:
                              description: A Secret of the pool's namespace to pull container disks and import images with.
                              maxLength: 262144
                              type: string
                            instancetype:
                              description: A KubeVirt instancetype, instead of `cpu` and `memory`.
                              properties:
                                kind:
                                  description: "Its kind. Default: the cluster-wide one."
                                  maxLength: 262144
                                  type: string
                                name:
                                  description: The object's name.
                                  maxLength: 262144
                                  type: string
                              type: object
                            memory:
                              description: "Guest memory. Default: the label's or the pool's memory request, else 1Gi."
                              maxLength: 64
                              title: quantity
                              x-kubernetes-preserve-unknown-fields: true
                            nodeSelector:
                              additionalProperties:
                                maxLength: 262144
                                type: string
                              description: As in a pod.
                              maxProperties: 512
                              type: object
                            preference:
                              description: A KubeVirt preference.
                              properties:
                                kind:
                                  description: "Its kind. Default: the cluster-wide one."
                                  maxLength: 262144
                                  type: string
                                name:
                                  description: The object's name.
                                  maxLength: 262144
                                  type: string
                              type: object
                            priorityClassName:
                              description: As in a pod.
                              maxLength: 262144
                              type: string
                            privileged:
                              description: Allow host disks, host devices and hook sidecars.
                              type: boolean
                            service:
                              description: "A Service in front of SSH. Default: none; `ssh` goes through the API server."
                              properties:
                                annotations:
                                  additionalProperties:
                                    maxLength: 262144
                                    type: string
                                  description: Annotations for the Service.
                                  maxProperties: 512
                                  type: object
                                host:
                                  description: A host name by which clients reach a NodePort or a load balancer.
                                  maxLength: 262144
                                  type: string
                                port:
                                  description: "The Service's port. Default: 22 for a VM, 6443 for a cluster."
                                  maximum: 65535
                                  minimum: 0
                                  type: integer
                                type:
                                  description: "Default: ClusterIP."
                                  enum:
                                  - ClusterIP
                                  - NodePort
                                  - LoadBalancer
                                  type: string
                              type: object
                            template:
                              description: A whole VirtualMachine spec, instead of an image, data source, size and disks. Its inline cloud-config, if any, must be moved to `cloudInit`.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            tolerations:
                              description: As in a pod.
                              items:
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              maxItems: 512
                              type: array
                            user:
                              description: "The account that `ssh` logs in to; it may use sudo. Default: nodepool."
                              maxLength: 262144
                              type: string
                          type: object
                        imageRepository:
                          description: Where kubeadm pulls the control plane's images from.
                          maxLength: 262144
                          type: string
                        podCidr:
                          description: "The range of pod addresses; it must not overlap the host cluster's. Default: 10.201.0.0/16."
                          maxLength: 262144
                          type: string
                        postCommands:
                          description: Shell commands that every member runs after kubeadm.
                          items:
                            maxLength: 262144
                            type: string
                          maxItems: 512
                          type: array
                        preCommands:
                          description: Shell commands that every member runs before kubeadm.
                          items:
                            maxLength: 262144
                            type: string
                          maxItems: 512
                          type: array
                        service:
                          description: "The Service in front of the API server. Default: ClusterIP."
                          properties:
                            annotations:
                              additionalProperties:
                                maxLength: 262144
                                type: string
                              description: Annotations for the Service.
                              maxProperties: 512
                              type: object
                            host:
                              description: A host name by which clients reach a NodePort or a load balancer.
                              maxLength: 262144
                              type: string
                            port:
                              description: "The Service's port. Default: 22 for a VM, 6443 for a cluster."
                              maximum: 65535
                              minimum: 0
                              type: integer
                            type:
                              description: "Default: ClusterIP."
                              enum:
                              - ClusterIP
                              - NodePort
                              - LoadBalancer
                              type: string
                          type: object
                        serviceCidr:
                          description: "The range of Service addresses; it must not overlap the host cluster's. Default: 10.202.0.0/16."
                          maxLength: 262144
                          type: string
                        version:
                          description: "The Kubernetes version, such as v1.34.3. Default: that of the image's kubeadm."
                          maxLength: 262144
                          type: string
                        workers:
                          description: The worker VMs. With no image, data source or template, they are made like the control plane.
                          properties:
                            affinity:
                              description: As in a pod.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            authorizedKeys:
                              description: Public keys that may log in too.
                              items:
                                maxLength: 262144
                                type: string
                              maxItems: 512
                              type: array
                            cloudInit:
                              description: Your own cloud-config, as a map. Ours is merged into it, and lists are joined.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            count:
                              description: "How many workers a new cluster has. Default: 0, and the control plane runs pods."
                              minimum: 0
                              type: integer
                            cpu:
                              description: "Virtual CPUs, as sockets. Default: the label's or the pool's cpu request, rounded up, else 1."
                              minimum: 0
                              type: integer
                            dataSource:
                              description: A CDI DataSource to clone and boot from, instead of `image`.
                              properties:
                                accessMode:
                                  description: The clone's access mode. Needed for storage that CDI does not know, as on k3s and kind.
                                  enum:
                                  - ReadWriteOnce
                                  - ReadWriteMany
                                  - ReadWriteOncePod
                                  type: string
                                name:
                                  description: The DataSource's name.
                                  maxLength: 262144
                                  type: string
                                namespace:
                                  description: "Its namespace. Default: the pool's."
                                  maxLength: 262144
                                  type: string
                                size:
                                  description: "The size of the clone. Default: that of the source."
                                  maxLength: 64
                                  title: quantity
                                  x-kubernetes-preserve-unknown-fields: true
                                storageClass:
                                  description: The storage class of the clone.
                                  maxLength: 262144
                                  type: string
                              type: object
                            disks:
                              description: More disks.
                              items:
                                description: Blank, unless one of `image`, `snapshot` and `volume` is set.
                                properties:
                                  accessMode:
                                    description: A persistent disk's access mode. Needed for storage that CDI does not know, as on k3s and kind.
                                    enum:
                                    - ReadWriteOnce
                                    - ReadWriteMany
                                    - ReadWriteOncePod
                                    type: string
                                  bootOrder:
                                    description: 1 boots first. The label's `image` or `dataSource` takes the first number that no disk has.
                                    minimum: 0
                                    type: integer
                                  bus:
                                    description: "Default: virtio."
                                    enum:
                                    - virtio
                                    - sata
                                    - scsi
                                    - usb
                                    type: string
                                  image:
                                    description: A container disk.
                                    maxLength: 262144
                                    type: string
                                  keep:
                                    description: Leave the disk behind when the VM goes, if anyone has held the VM.
                                    type: boolean
                                  name:
                                    description: The disk's name, which is also its serial number in the guest.
                                    maxLength: 262144
                                    type: string
                                  size:
                                    description: Required for a blank disk. With `image`, it makes a persistent copy of that size.
                                    maxLength: 64
                                    title: quantity
                                    x-kubernetes-preserve-unknown-fields: true
                                  snapshot:
                                    description: A VolumeSnapshot to restore, as NAMESPACE/NAME, or NAME in the pool's namespace.
                                    maxLength: 262144
                                    type: string
                                  storageClass:
                                    description: The storage class of a persistent disk.
                                    maxLength: 262144
                                    type: string
                                  volume:
                                    description: An existing PersistentVolumeClaim. It is never deleted.
                                    maxLength: 262144
                                    type: string
                                type: object
                              maxItems: 512
                              type: array
                            image:
                              description: The container disk to boot from. It must run cloud-init and an SSH server.
                              maxLength: 262144
                              type: string
                            imagePullPolicy:
                              description: When to pull container disks.
                              enum:
                              - IfNotPresent
                              - Always
                              - Never
                              type: string
                            imagePullSecret:
                              description: A Secret of the pool's namespace to pull container disks and import images with.
                              maxLength: 262144
                              type: string
                            instancetype:
                              description: A KubeVirt instancetype, instead of `cpu` and `memory`.
                              properties:
                                kind:
                                  description: "Its kind. Default: the cluster-wide one."
                                  maxLength: 262144
                                  type: string
                                name:
                                  description: The object's name.
                                  maxLength: 262144
                                  type: string
                              type: object
                            max:
                              description: "The most that `scale` may ask for. Default: 10, or `count` if that is more."
                              minimum: 0
                              type: integer
                            memory:
                              description: "Guest memory. Default: the label's or the pool's memory request, else 1Gi."
                              maxLength: 64
                              title: quantity
                              x-kubernetes-preserve-unknown-fields: true
                            nodeSelector:
                              additionalProperties:
                                maxLength: 262144
                                type: string
                              description: As in a pod.
                              maxProperties: 512
                              type: object
                            preference:
                              description: A KubeVirt preference.
                              properties:
                                kind:
                                  description: "Its kind. Default: the cluster-wide one."
                                  maxLength: 262144
                                  type: string
                                name:
                                  description: The object's name.
                                  maxLength: 262144
                                  type: string
                              type: object
                            priorityClassName:
                              description: As in a pod.
                              maxLength: 262144
                              type: string
                            privileged:
                              description: Allow host disks, host devices and hook sidecars.
                              type: boolean
                            service:
                              description: "A Service in front of SSH. Default: none; `ssh` goes through the API server."
                              properties:
                                annotations:
                                  additionalProperties:
                                    maxLength: 262144
                                    type: string
                                  description: Annotations for the Service.
                                  maxProperties: 512
                                  type: object
                                host:
                                  description: A host name by which clients reach a NodePort or a load balancer.
                                  maxLength: 262144
                                  type: string
                                port:
                                  description: "The Service's port. Default: 22 for a VM, 6443 for a cluster."
                                  maximum: 65535
                                  minimum: 0
                                  type: integer
                                type:
                                  description: "Default: ClusterIP."
                                  enum:
                                  - ClusterIP
                                  - NodePort
                                  - LoadBalancer
                                  type: string
                              type: object
                            template:
                              description: A whole VirtualMachine spec, instead of an image, data source, size and disks. Its inline cloud-config, if any, must be moved to `cloudInit`.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            tolerations:
                              description: As in a pod.
                              items:
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              maxItems: 512
                              type: array
                            user:
                              description: "The account that `ssh` logs in to; it may use sudo. Default: nodepool."
                              maxLength: 262144
                              type: string
                          type: object
                      type: object
                    description:
                      description: A line for `kubectl nodepool labels`.
                      maxLength: 262144
                      type: string
                    dynamicLabels:
                      additionalProperties:
                        maxLength: 262144
                        type: string
                      description: Kubernetes labels whose values are templates over the request, such as `{request.requestor}`.
                      maxProperties: 512
                      type: object
                    extraResources:
                      additionalProperties:
                        maxLength: 64
                        title: quantity
                        x-kubernetes-preserve-unknown-fields: true
                      description: Charged to quota, but never put on the workload.
                      maxProperties: 512
                      type: object
                    labels:
                      additionalProperties:
                        maxLength: 262144
                        type: string
                      description: Kubernetes labels for the node.
                      maxProperties: 512
                      type: object
                    maxReady:
                      description: "With this above `minReady`, the stock grows up to it with demand: to the most requests in any one launch time of the last hour."
                      minimum: 0
                      type: integer
                    maxReadyAge:
                      description: "Warm nodes older than this are replaced. Default: never."
                      maxLength: 32
                      title: duration
                      type: string
                    minReady:
                      description: How many warm nodes to keep.
                      minimum: 0
                      type: integer
                    name:
                      description: What users ask for.
                      maxLength: 262144
                      type: string
                    namespace:
                      description: The node is an empty namespace.
                      properties:
                        anyNetworkPolicy:
                          description: "The holder may write any NetworkPolicy, also one that lets other nodes in or lifts the cluster's limits on egress. Default: only those that let in the namespace's own pods."
                          type: boolean
                        imagePullSecrets:
                          description: Secrets of the pool's namespace to copy in, for pulling images. The holder can read them.
                          items:
                            properties:
                              name:
                                description: The Secret's name.
                                maxLength: 262144
                                type: string
                            type: object
                          maxItems: 512
                          type: array
                        ingressAnnotations:
                          description: "Keys or patterns of the annotations for controllers that they may have. Default: none."
                          items:
                            maxLength: 262144
                            type: string
                          maxItems: 512
                          type: array
                        ingressHosts:
                          description: "Patterns of the hosts that they may name, in which `{namespace}` stands for the node's: `*.{namespace}.ci.example.com`. Only `*` allows an Ingress of a class to serve every host. Default: none."
                          items:
                            maxLength: 262144
                            type: string
                          maxItems: 512
                          type: array
                        maxClaims:
                          description: "How many PersistentVolumeClaims it may hold. Default: 100."
                          minimum: 0
                          type: integer
                        maxIngresses:
                          description: "How many Ingresses it may hold. Default: 20."
                          minimum: 0
                          type: integer
                        maxLoadBalancers:
                          description: "How many of them may be load balancers. If set, it is charged as `services.loadbalancers`. Default: 4."
                          minimum: 0
                          type: integer
                        maxNodePorts:
                          description: "How many node ports they may take, load balancers' included. If set, it is charged as `services.nodeports`. Default: 32."
                          minimum: 0
                          type: integer
                        maxPods:
                          description: "How many pods the namespace may hold. Default: 50."
                          minimum: 0
                          type: integer
                        maxServices:
                          description: "How many Services it may hold. Default: 200."
                          minimum: 0
                          type: integer
                        maxStorage:
                          description: "How much storage they may request in all. If set, it is charged as `requests.storage`. Default: 1Ti."
                          maxLength: 64
                          title: quantity
                          x-kubernetes-preserve-unknown-fields: true
                        rules:
                          description: More rights for the holder, in other API groups. The keeper's account must have them too.
                          items:
                            properties:
                              apiGroups:
                                description: As in a Role, but not `*`, the core group, or those of RBAC, networking and nodepool.
                                items:
                                  maxLength: 262144
                                  type: string
                                maxItems: 512
                                type: array
                              resources:
                                description: As in a Role.
                                items:
                                  maxLength: 262144
                                  type: string
                                maxItems: 512
                                type: array
                              verbs:
                                description: As in a Role.
                                items:
                                  maxLength: 262144
                                  type: string
                                maxItems: 512
                                type: array
                            type: object
                          maxItems: 512
                          type: array
                      type: object
                    pod:
                      description: The node is a pod.
                      properties:
                        args:
                          description: Arguments for `command`, or for the image's entrypoint.
                          items:
                            maxLength: 262144
                            type: string
                          maxItems: 512
                          type: array
                        command:
                          description: "The container's command. Default: idle until released."
                          items:
                            maxLength: 262144
                            type: string
                          maxItems: 512
                          type: array
                        entrypoint:
                          description: Run the image's own command instead of idling.
                          type: boolean
                        env:
                          description: Environment variables, as in a container.
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          maxItems: 512
                          type: array
                        hostUsers:
                          description: False runs the pod in a user namespace, where its root is not the host's.
                          type: boolean
                        image:
                          description: The container's image. Required, unless `spec` is given.
                          maxLength: 262144
                          type: string
                        imagePullPolicy:
                          description: "When to pull the image. Default: IfNotPresent."
                          enum:
                          - IfNotPresent
                          - Always
                          - Never
                          type: string
                        imagePullSecrets:
                          description: Secrets of the pool's namespace to pull with.
                          items:
                            properties:
                              name:
                                description: The Secret's name.
                                maxLength: 262144
                                type: string
                            type: object
                          maxItems: 512
                          type: array
                        nodeSelector:
                          additionalProperties:
                            maxLength: 262144
                            type: string
                          description: As in a pod.
                          maxProperties: 512
                          type: object
                        ownNamespace:
                          description: Give the pod a namespace of its own.
                          type: boolean
                        priorityClassName:
                          description: As in a pod.
                          maxLength: 262144
                          type: string
                        privileged:
                          description: Run the container privileged. This makes the label's users root on the host.
                          type: boolean
                        privilegedContainers:
                          description: Names or patterns (`svc-*`) of containers that run privileged, such as a Docker-in-Docker service in a runner's pod. No other may. This too makes the label's users root on the host.
                          items:
                            maxLength: 262144
                            type: string
                          maxItems: 512
                          type: array
                        readinessProbe:
                          description: As in a container. A request waits for it.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        runtimeClassName:
                          description: As in a pod.
                          maxLength: 262144
                          type: string
                        schedulerName:
                          description: As in a pod.
                          maxLength: 262144
                          type: string
                        spec:
                          description: A whole pod spec, instead of every field above but `ownNamespace` and `privilegedContainers`. Commands run in its first container. What it sets beyond the pool's Pod Security level is granted.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        tolerations:
                          description: As in a pod.
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          maxItems: 512
                          type: array
                        volumeMounts:
                          description: As in a container.
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          maxItems: 512
                          type: array
                        volumes:
                          description: As in a pod. A host path named here is granted to the label's users.
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          maxItems: 512
                          type: array
                      type: object
                    pythonPath:
                      description: "The Python interpreter that `inventory` names. Default: auto."
                      maxLength: 262144
                      type: string
                    resources:
                      description: A request is the label's, else the pool's default. A limit is the label's, else the pool's default, else the request. Zero cancels a default. For a namespace, the envelope of all that runs inside.
                      properties:
                        limits:
                          additionalProperties:
                            maxLength: 64
                            title: quantity
                            x-kubernetes-preserve-unknown-fields: true
                          description: Limits, by resource name.
                          maxProperties: 512
                          type: object
                        requests:
                          additionalProperties:
                            maxLength: 64
                            title: quantity
                            x-kubernetes-preserve-unknown-fields: true
                          description: Requests, by resource name.
                          maxProperties: 512
                          type: object
                      type: object
                    schedule:
                      description: Hours of the week with another `minReady`. Where they overlap, the highest counts.
                      items:
                        properties:
                          days:
                            description: "The days on which they begin. Default: every day."
                            items:
                              enum:
                              - Mon
                              - Tue
                              - Wed
                              - Thu
                              - Fri
                              - Sat
                              - Sun
                              type: string
                            maxItems: 512
                            type: array
                          from:
                            description: "When they begin, as HH:MM. Default: 00:00."
                            maxLength: 262144
                            type: string
                          minReady:
                            description: How many warm nodes to keep at least.
                            minimum: 0
                            type: integer
                          timeZone:
                            description: "An IANA time zone, such as Europe/Berlin. Default: UTC."
                            maxLength: 262144
                            type: string
                          to:
                            description: "When they end, as HH:MM: on the next day, unless it is after `from`. Default: 00:00."
                            maxLength: 262144
                            type: string
                        type: object
                      maxItems: 512
                      type: array
                    shellType:
                      description: The shell type that `inventory` names.
                      maxLength: 262144
                      type: string
                    users:
                      description: Who may use this label, if not all of the pool's users. A Secret, ServiceAccount or claim that only such labels name is for their users alone.
                      items:
                        description: A user, group or ServiceAccount, as in a RoleBinding.
                        properties:
                          apiGroup:
                            description: Ignored; accepted so that subjects can be copied from a RoleBinding.
                            maxLength: 262144
                            type: string
                          kind:
                            description: What the name names.
                            enum:
                            - User
                            - Group
                            - ServiceAccount
                            type: string
                          name:
                            description: The name, as the API server authenticates it.
                            maxLength: 262144
                            type: string
                          namespace:
                            description: A ServiceAccount's namespace.
                            maxLength: 262144
                            type: string
                        required:
                        - kind
                        - name
                        type: object
                      maxItems: 512
                      type: array
                    vm:
                      description: The node is a KubeVirt virtual machine.
                      properties:
                        affinity:
                          description: As in a pod.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        authorizedKeys:
                          description: Public keys that may log in too.
                          items:
                            maxLength: 262144
                            type: string
                          maxItems: 512
                          type: array
                        cloudInit:
                          description: Your own cloud-config, as a map. Ours is merged into it, and lists are joined.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        cpu:
                          description: "Virtual CPUs, as sockets. Default: the label's or the pool's cpu request, rounded up, else 1."
                          minimum: 0
                          type: integer
                        dataSource:
                          description: A CDI DataSource to clone and boot from, instead of `image`.
                          properties:
                            accessMode:
                              description: The clone's access mode. Needed for storage that CDI does not know, as on k3s and kind.
                              enum:
                              - ReadWriteOnce
                              - ReadWriteMany
                              - ReadWriteOncePod
                              type: string
                            name:
                              description: The DataSource's name.
                              maxLength: 262144
                              type: string
                            namespace:
                              description: "Its namespace. Default: the pool's."
                              maxLength: 262144
                              type: string
                            size:
                              description: "The size of the clone. Default: that of the source."
                              maxLength: 64
                              title: quantity
                              x-kubernetes-preserve-unknown-fields: true
                            storageClass:
                              description: The storage class of the clone.
                              maxLength: 262144
                              type: string
                          type: object
                        disks:
                          description: More disks.
                          items:
                            description: Blank, unless one of `image`, `snapshot` and `volume` is set.
                            properties:
                              accessMode:
                                description: A persistent disk's access mode. Needed for storage that CDI does not know, as on k3s and kind.
                                enum:
                                - ReadWriteOnce
                                - ReadWriteMany
                                - ReadWriteOncePod
                                type: string
                              bootOrder:
                                description: 1 boots first. The label's `image` or `dataSource` takes the first number that no disk has.
                                minimum: 0
                                type: integer
                              bus:
                                description: "Default: virtio."
                                enum:
                                - virtio
                                - sata
                                - scsi
                                - usb
                                type: string
                              image:
                                description: A container disk.
                                maxLength: 262144
                                type: string
                              keep:
                                description: Leave the disk behind when the VM goes, if anyone has held the VM.
                                type: boolean
                              name:
                                description: The disk's name, which is also its serial number in the guest.
                                maxLength: 262144
                                type: string
                              size:
                                description: Required for a blank disk. With `image`, it makes a persistent copy of that size.
                                maxLength: 64
                                title: quantity
                                x-kubernetes-preserve-unknown-fields: true
                              snapshot:
                                description: A VolumeSnapshot to restore, as NAMESPACE/NAME, or NAME in the pool's namespace.
                                maxLength: 262144
                                type: string
                              storageClass:
                                description: The storage class of a persistent disk.
                                maxLength: 262144
                                type: string
                              volume:
                                description: An existing PersistentVolumeClaim. It is never deleted.
                                maxLength: 262144
                                type: string
                            type: object
                          maxItems: 512
                          type: array
                        image:
                          description: The container disk to boot from. It must run cloud-init and an SSH server.
                          maxLength: 262144
                          type: string
                        imagePullPolicy:
                          description: When to pull container disks.
                          enum:
                          - IfNotPresent
                          - Always
                          - Never
                          type: string
                        imagePullSecret:
                          description: A Secret of the pool's namespace to pull container disks and import images with.
                          maxLength: 262144
                          type: string
                        instancetype:
                          description: A KubeVirt instancetype, instead of `cpu` and `memory`.
                          properties:
                            kind:
                              description: "Its kind. Default: the cluster-wide one."
                              maxLength: 262144
                              type: string
                            name:
                              description: The object's name.
                              maxLength: 262144
                              type: string
                          type: object
                        memory:
                          description: "Guest memory. Default: the label's or the pool's memory request, else 1Gi."
                          maxLength: 64
                          title: quantity
                          x-kubernetes-preserve-unknown-fields: true
                        nodeSelector:
                          additionalProperties:
                            maxLength: 262144
                            type: string
                          description: As in a pod.
                          maxProperties: 512
                          type: object
                        preference:
                          description: A KubeVirt preference.
                          properties:
                            kind:
                              description: "Its kind. Default: the cluster-wide one."
                              maxLength: 262144
                              type: string
                            name:
                              description: The object's name.
                              maxLength: 262144
                              type: string
                          type: object
                        priorityClassName:
                          description: As in a pod.
                          maxLength: 262144
                          type: string
                        privileged:
                          description: Allow host disks, host devices and hook sidecars.
                          type: boolean
                        service:
                          description: "A Service in front of SSH. Default: none; `ssh` goes through the API server."
                          properties:
                            annotations:
                              additionalProperties:
                                maxLength: 262144
                                type: string
                              description: Annotations for the Service.
                              maxProperties: 512
                              type: object
                            host:
                              description: A host name by which clients reach a NodePort or a load balancer.
                              maxLength: 262144
                              type: string
                            port:
                              description: "The Service's port. Default: 22 for a VM, 6443 for a cluster."
                              maximum: 65535
                              minimum: 0
                              type: integer
                            type:
                              description: "Default: ClusterIP."
                              enum:
                              - ClusterIP
                              - NodePort
                              - LoadBalancer
                              type: string
                          type: object
                        template:
                          description: A whole VirtualMachine spec, instead of an image, data source, size and disks. Its inline cloud-config, if any, must be moved to `cloudInit`.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        tolerations:
                          description: As in a pod.
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          maxItems: 512
                          type: array
                        user:
                          description: "The account that `ssh` logs in to; it may use sudo. Default: nodepool."
                          maxLength: 262144
                          type: string
                      type: object
                  type: object
                maxItems: 512
                type: array
              launchRetries:
                description: "How many times in all the plugin tries to launch a request here. Default: 3."
                minimum: 0
                type: integer
              launchTimeout:
                description: "How long a node may take to become ready. Default: 5m for pods and namespaces, 10m for VMs, 20m for clusters."
                maxLength: 32
                title: duration
                type: string
              lease:
                description: How long nodes are kept.
                properties:
                  default:
                    description: "The lease of a node that asks for none. Default: 4h, or `max` if that is shorter."
                    maxLength: 32
                    title: duration
                    type: string
                  keepFailed:
                    description: "How long a node that died is kept for its logs. Default: 10m."
                    maxLength: 32
                    title: duration
                    type: string
                  max:
                    description: "The longest lease, extensions included. Default: 24h, or `default` if that is longer."
                    maxLength: 32
                    title: duration
                    type: string
                  maxHold:
                    description: "The longest that a node may stay on hold. Default: 72h."
                    maxLength: 32
                    title: duration
                    type: string
                type: object
              limits:
                additionalProperties:
                  maxLength: 64
                  title: quantity
                  x-kubernetes-preserve-unknown-fields: true
                description: The most that may be requested in total, by resource name; `nodes` counts workloads.
                maxProperties: 512
                type: object
              maxLaunching:
                description: "How many requested or warm nodes may be starting at once. Default: any number."
                minimum: 0
                type: integer
              maxNode:
                additionalProperties:
                  maxLength: 64
                  title: quantity
                  x-kubernetes-preserve-unknown-fields: true
                description: The largest request or limit of any one workload.
                maxProperties: 512
                type: object
              maxPriority:
                description: "The highest priority that a request may have; higher is served first. Default: 100."
                type: integer
              maxQueued:
                description: "How many workloads one holder may have waiting at their gates. Default: 2000."
                minimum: 0
                type: integer
              namespace:
                description: "The namespace of the pool's nodes; created if missing, and immutable. Default: the pool's name."
                maxLength: 262144
                type: string
              namespaceSelector:
                description: "The pool also governs the namespaces whose labels match, but binds no users and leases no nodes there. Default: none."
                properties:
                  matchExpressions:
                    description: Requirements that must all be met.
                    items:
                      description: What must be true of one label.
                      properties:
                        key:
                          description: The label's key.
                          maxLength: 262144
                          type: string
                        operator:
                          description: How the label is tested.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: For `In` and `NotIn`.
                          items:
                            maxLength: 262144
                            type: string
                          maxItems: 512
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    maxItems: 512
                    type: array
                  matchLabels:
                    additionalProperties:
                      maxLength: 262144
                      type: string
                    description: Labels that must all be there, with these values.
                    maxProperties: 512
                    type: object
                type: object
              nodeAttributes:
                description: Free-form facts about the pool's nodes, passed on by `inventory`.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              podSecurity:
                description: "The Pod Security Standard that pods must meet, apart from what their label grants. Default: baseline."
                enum:
                - baseline
                - restricted
                type: string
              poolName:
                description: "The value of the label nodepool_pool_name. Default: the pool's name."
                maxLength: 262144
                type: string
              priority:
                description: "Among pools with the same label, lower is tried first. Default: 100."
                type: integer
              privateWorkloads:
                description: "Only its creator and the admins may change, delete or enter a user's own pod or VM, as with a leased node. Default: false."
                type: boolean
              provider:
                description: "The value of the label nodepool_provider_name. Default: the pool's name."
                maxLength: 262144
                type: string
              reclaim:
                description: "Lets a tenant take its guarantee back by ending borrowers' preemptible nodes; `{}` turns it on. Needs `sharing: Fair`. Default: off."
                properties:
                  after:
                    description: "How long a request waits before anything is ended for it. Default: 2m."
                    maxLength: 32
                    title: duration
                    type: string
                  minRuntime:
                    description: "How long a node runs before it may be chosen. Default: 5m."
                    maxLength: 32
                    title: duration
                    type: string
                  notice:
                    description: "How long a node runs on once it is chosen. Default: 30s."
                    maxLength: 32
                    title: duration
                    type: string
                type: object
              requiredLabels:
                description: Keys of Kubernetes labels that every workload must carry.
                items:
                  maxLength: 262144
                  type: string
                maxItems: 512
                type: array
              runners:
                description: Secrets and ConfigMaps for the accounts of CI runners that make their own pods.
                items:
                  properties:
                    accounts:
                      description: The runner's accounts. They must be among the pool's `users` too.
                      items:
                        description: A user, group or ServiceAccount, as in a RoleBinding.
                        properties:
                          apiGroup:
                            description: Ignored; accepted so that subjects can be copied from a RoleBinding.
                            maxLength: 262144
                            type: string
                          kind:
                            description: What the name names.
                            enum:
                            - User
                            - Group
                            - ServiceAccount
                            type: string
                          name:
                            description: The name, as the API server authenticates it.
                            maxLength: 262144
                            type: string
                          namespace:
                            description: A ServiceAccount's namespace.
                            maxLength: 262144
                            type: string
                        required:
                        - kind
                        - name
                        type: object
                      maxItems: 512
                      type: array
                    allPods:
                      description: "They may read every pod's log, and enter any that is neither leased nor private. Default: only their own."
                      type: boolean
                    configMaps:
                      description: The same for ConfigMaps, which anyone's pod may name.
                      items:
                        maxLength: 262144
                        type: string
                      maxItems: 512
                      type: array
                    secrets:
                      description: With `WORD-*` they may create, replace and delete such Secrets, which only their own pods may name. With a name they may read that one. With `*` they may read and write all, other nodes' keys included.
                      items:
                        maxLength: 262144
                        type: string
                      maxItems: 512
                      type: array
                  type: object
                maxItems: 512
                type: array
              sharing:
                description: "Who gets the next room. Priority: the highest priority, then the oldest. Fair: tenants within their guarantees, then the one that has borrowed least. Default: Priority."
                enum:
                - Priority
                - Fair
                type: string
              tenantLabel:
                description: The key of a Kubernetes label by which a delegate's pod names its tenant.
                maxLength: 262144
                type: string
              users:
                description: Who may request nodes. The keeper binds them in the namespace.
                items:
                  description: A user, group or ServiceAccount, as in a RoleBinding.
                  properties:
                    apiGroup:
                      description: Ignored; accepted so that subjects can be copied from a RoleBinding.
                      maxLength: 262144
                      type: string
                    kind:
                      description: What the name names.
                      enum:
                      - User
                      - Group
                      - ServiceAccount
                      type: string
                    name:
                      description: The name, as the API server authenticates it.
                      maxLength: 262144
                      type: string
                    namespace:
                      description: A ServiceAccount's namespace.
                      maxLength: 262144
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                maxItems: 512
                type: array
              whenFull:
                description: "What happens to a pod or VM that a user submits when there is no room. The plugin's requests queue. Default: Deny."
                enum:
                - Deny
                - Queue
                type: string
            type: object
          status:
            description: What the keeper last saw.
            properties:
              conditions:
                description: "`Ready` is true once the pool's users can request nodes. `Selecting` is false while a selected namespace has a problem."
                items:
                  properties:
                    lastTransitionTime:
                      description: When `status` last changed.
                      maxLength: 262144
                      type: string
                    message:
                      description: The cause, and the way out.
                      maxLength: 262144
                      type: string
                    observedGeneration:
                      description: The generation of the pool that this is about.
                      type: integer
                    reason:
                      description: The cause, in one word.
                      maxLength: 262144
                      type: string
                    status:
                      description: "`True` or `False`."
                      maxLength: 262144
                      type: string
                    type:
                      description: "`Ready` or `Selecting`."
                      maxLength: 262144
                      type: string
                  type: object
                maxItems: 512
                type: array
              joinedNamespaces:
                description: How many namespaces it governs by its namespaceSelector.
                minimum: 0
                type: integer
              labels:
                description: Labels that have warm nodes or a problem.
                items:
                  properties:
                    name:
                      description: The label.
                      maxLength: 262144
                      type: string
                    problem:
                      description: Why nodes of this label cannot start, or why its warm nodes are of no use.
                      maxLength: 262144
                      type: string
                    ready:
                      description: How many warm nodes are ready.
                      minimum: 0
                      type: integer
                  type: object
                maxItems: 512
                type: array
              namespace:
                description: The pool's namespace.
                maxLength: 262144
                type: string
              nodes:
                description: How many workloads that is.
                minimum: 0
                type: integer
              queued:
                description: How many requests are waiting.
                minimum: 0
                type: integer
              used:
                additionalProperties:
                  maxLength: 64
                  title: quantity
                  x-kubernetes-preserve-unknown-fields: true
                description: The sum over every workload whose gate is open and that has not finished.
                maxProperties: 512
                type: object
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: poolquotas.nodepool.dev
spec:
  group: nodepool.dev
  names:
    categories:
    - nodepool
    kind: PoolQuota
    plural: poolquotas
    singular: poolquota
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.nodes
      name: Nodes
      type: integer
    - jsonPath: .spec.limits.nodes
      name: Max
      type: string
    - jsonPath: .spec.perUser
      name: Per-User
      type: boolean
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A limit across pools, for some users or for everyone. Its users are one tenant, with a guarantee and a weight.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: A limit across pools, for some users or for everyone. Its users are one tenant, with a guarantee and a weight.
            properties:
              guarantee:
                additionalProperties:
                  maxLength: 64
                  title: quantity
                  x-kubernetes-preserve-unknown-fields: true
                description: "What its users get before anyone borrows, in each pool that it covers and that has `sharing: Fair`. Default: 0 of each resource."
                maxProperties: 512
                type: object
              limits:
                additionalProperties:
                  maxLength: 64
                  title: quantity
                  x-kubernetes-preserve-unknown-fields: true
                description: "The most that may be requested, by resource name; `nodes` counts workloads. Default: no limit."
                maxProperties: 512
                type: object
              perUser:
                description: Give each user this much, instead of one amount to share.
                type: boolean
              pools:
                description: "The pools that it covers. Default: all."
                items:
                  maxLength: 262144
                  type: string
                maxItems: 512
                type: array
              tenantName:
                description: "The value of `{request.tenant_name}` in dynamic labels, and a second name by which delegates may call the tenant. Default: the quota's name."
                maxLength: 262144
                type: string
              users:
                description: "Whose workloads it covers. Default: everyone's."
                items:
                  description: A user, group or ServiceAccount, as in a RoleBinding.
                  properties:
                    apiGroup:
                      description: Ignored; accepted so that subjects can be copied from a RoleBinding.
                      maxLength: 262144
                      type: string
                    kind:
                      description: What the name names.
                      enum:
                      - User
                      - Group
                      - ServiceAccount
                      type: string
                    name:
                      description: The name, as the API server authenticates it.
                      maxLength: 262144
                      type: string
                    namespace:
                      description: A ServiceAccount's namespace.
                      maxLength: 262144
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                maxItems: 512
                type: array
              weight:
                description: "How much it may borrow compared with other tenants. With 0 it gets only what nobody else wants. Default: 1."
                minimum: 0
                type: integer
            type: object
          status:
            description: What the keeper last saw.
            properties:
              nodes:
                description: How many workloads that is.
                minimum: 0
                type: integer
              used:
                additionalProperties:
                  maxLength: 64
                  title: quantity
                  x-kubernetes-preserve-unknown-fields: true
                description: The sum over all of its users.
                maxProperties: 512
                type: object
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodesandboxes.nodepool.dev
spec:
  group: nodepool.dev
  names:
    categories:
    - nodepool
    kind: NodeSandbox
    plural: nodesandboxes
    singular: nodesandbox
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.labels.nodepool\.dev/label
      name: Label
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.namespace
      name: Sandbox
      type: string
    - jsonPath: .metadata.annotations.nodepool\.dev/holder
      name: Holder
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: "A node with a namespace of its own: empty, with one pod, or with a cluster. The Kubernetes label nodepool.dev/label says which."
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: "A node with a namespace of its own: empty, with one pod, or with a cluster. The Kubernetes label nodepool.dev/label says which."
            properties:
              workers:
                description: "How many workers a cluster should have. Default: its label's count."
                minimum: 0
                type: integer
            type: object
          status:
            description: Written by the keeper alone.
            properties:
              address:
                description: The pod's address, or the URL of the cluster's API.
                maxLength: 262144
                type: string
              host:
                description: The machine that the pod or the control plane runs on.
                maxLength: 262144
                type: string
              members:
                description: A cluster's VMs, the control plane first.
                items:
                  properties:
                    name:
                      description: The name of the VM in the sandbox's namespace, and of its Node in the cluster.
                      maxLength: 262144
                      type: string
                    ready:
                      description: Whether its Node is Ready.
                      type: boolean
                  type: object
                maxItems: 512
                type: array
              message:
                description: What it is waiting for, or why it failed.
                maxLength: 262144
                type: string
              namespace:
                description: The sandbox's own namespace.
                maxLength: 262144
                type: string
              phase:
                description: Absent until the gate opens.
                enum:
                - Building
                - Ready
                - Failed
                type: string
              workers:
                description: How many workers are charged to quota.
                minimum: 0
                type: integer
            type: object
        type: object
    served: true
    storage: true
