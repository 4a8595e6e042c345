"""A stand-in for KubeVirt and CDI. Each part acts under the account, and with the rights, of the real one.

    machines   controller   VirtualMachine -> its DataVolumes and VirtualMachineInstance, and the VM's status
    instances  controller   VirtualMachineInstance -> launcher pod, until it can be handed to the handler
    launcher                the pod in which a guest boots
    handler    handler      says that an instance runs, and where it answers
    mutator    apiserver    defaults for a VM; it runs after nodepool's, which is then called again
    virt_api   apiserver    the port-forward subresource, over `websocket`
    disks      CDI          DataVolume -> claim, and the DataVolume's status

Watches only say what to look at. Every decision is made on objects read afresh, but for the handler's: it may not read.
"""
