"""Runs the stand-in. Arguments: KUBECONFIG GUEST_ROOT PKI_FOLDER ADDRESS PORT

The kubeconfig is an administrator's, since each part takes on the account of the real one.
"""

import asyncio
import sys
from pathlib import Path

from standins.api import Client, Json
from standins.control import Cache, Key, WorkQueue, in_background, start_logging
from standins.kubevirt import disks, handler, instances, machines, mutator, virt_api
from standins.kubevirt.objects import API
from standins.neighbours import webhooks

WORKERS = 4


def start_controller(client: Client, guest_root: str) -> None:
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


def main(kubeconfig: str, guest_root: str, pki: str, address: str, port: str) -> None:
    start_logging()
    admin = Client(Path(kubeconfig))

    def account(name: str) -> Client:
        return admin.acting_as(f"system:serviceaccount:{name}")

    start_controller(account("kubevirt:kubevirt-controller"), guest_root)
    handler.start(account("kubevirt:kubevirt-handler"))
    disks.start(account("cdi:cdi-sa"))
    in_background(lambda: webhooks.serve(admin, Path(pki), [mutator.HOOK]))
    asyncio.run(virt_api.serve(account("kubevirt:kubevirt-apiserver"), Path(pki), address, int(port)))


main(*sys.argv[1:])
