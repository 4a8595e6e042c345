"""virt-handler, which takes over a scheduled instance. It may list, watch and update instances, and no more."""

from standins.api import Client, dig
from standins.control import Cache, Key, WorkQueue
from standins.kubevirt.objects import API, is_deleted, phase_of, vmi_path

# The real handler asks the guest for its address. The stand-in's controller leaves it here.
ADDRESS = "lab.test/guest-address"


def start(client: Client) -> None:
    def reconcile(key: Key) -> None:
        vmi = instances.items.get(key)
        if vmi and phase_of(vmi) == "Scheduled" and not is_deleted(vmi):
            address = dig(vmi, "metadata", "annotations")[ADDRESS]
            interfaces = [{"name": "default", "ipAddress": address, "ipAddresses": [address]}]
            status = vmi["status"] | {"phase": "Running", "interfaces": interfaces}
            client.replace(vmi_path(key), vmi | {"status": status})

    queue = WorkQueue(reconcile)
    instances = Cache(client, f"{API}/virtualmachineinstances", lambda vmi: queue.add(Key.of(vmi)))
    queue.start(1)
