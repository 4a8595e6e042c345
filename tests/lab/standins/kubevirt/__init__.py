"""A stand-in for KubeVirt.

    machines   VirtualMachine -> VirtualMachineInstance, and the VM's status
    instances  VirtualMachineInstance -> launcher pod, and the VMI's status
    launcher   the pod in which a guest boots
    virt_api   the port-forward subresource, over `websocket`

Watches only say what to look at. Every decision is made on objects read afresh, so none acts on a stale copy.
"""
