"""Runs the stand-in. Arguments: KUBECONFIG GUEST_ROOT PKI_FOLDER ADDRESS PORT"""

import asyncio
import sys
from pathlib import Path

from standins.api import Client, Json
from standins.control import Cache, Key, WorkQueue, start_logging
from standins.kubevirt import instances, machines, virt_api
from standins.kubevirt.objects import API

WORKERS = 4


def main(kubeconfig: str, guest_root: str, pki: str, address: str, port: str) -> None:
    start_logging()
    client = Client(Path(kubeconfig))
    vms = WorkQueue(lambda key: machines.reconcile(client, key))
    vmis = WorkQueue(lambda key: instances.reconcile(client, key, guest_root))

    def on_instance(vmi: Json) -> None:
        vmis.add(Key.of(vmi))
        vms.add(Key.of(vmi))

    def on_launcher(pod: Json) -> None:
        for owner in pod["metadata"].get("ownerReferences", []):
            vmis.add(Key(pod["metadata"]["namespace"], owner["name"]))

    Cache(client, f"{API}/virtualmachines", lambda vm: vms.add(Key.of(vm)))
    Cache(client, f"{API}/virtualmachineinstances", on_instance)
    Cache(client, "/api/v1/pods", on_launcher, "labelSelector=kubevirt.io=virt-launcher")
    vms.start(WORKERS)
    vmis.start(WORKERS)
    asyncio.run(virt_api.serve(client, Path(pki), address, int(port)))


main(*sys.argv[1:])
