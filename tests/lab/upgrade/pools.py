"""The Pools and the PoolQuota that the old release stores."""

from drive import IMAGE, POOLS, apply, await_pools, ours
from standins.api import Client, Json
from upgrade.checks import expect_equal
from upgrade.users import HOLDER, OTHER_HOLDER, POOL_ADMIN, STRANGER

QUOTAS = "/apis/nodepool.dev/v1alpha1/poolquotas"
# Each is also the name of a label.
KINDS = ("pod", "isolated", "namespace", "vm", "cluster")
MAIN, WARM, FULL, DAILY = "main", "warm", "full", "daily"
NAMES = (MAIN, WARM, FULL, DAILY)
GUEST_IMAGE = "localhost/guest:lab"
# A `slow-` pod is ready, and a `mortal-` one exits, once this file is there.
SIGNAL = "/tmp/signal"
# No scheduler has this name, so a `slow-` guest boots only if it is placed by hand.
BY_HAND = "by-hand"


def pods(prefix: str, **settings: object) -> list[Json]:
    pod = {"image": IMAGE, **settings}
    return [{"name": f"{prefix}pod", "pod": pod}, {"name": f"{prefix}isolated", "pod": {**pod, "ownNamespace": True}}]


def guests(prefix: str, vm: Json) -> list[Json]:
    cluster = {"controlPlane": vm, "podCidr": "10.32.0.0/16", "serviceCidr": "10.33.0.0/16"}
    return [{"name": f"{prefix}vm", "vm": vm}, {"name": f"{prefix}cluster", "cluster": cluster}]


def guest(image: str) -> Json:
    return {"image": image, "cpu": 2, "memory": "2Gi"}


def unplaced_guest() -> Json:
    devices = {"disks": [{"name": "root", "disk": {}}]}
    domain = {"cpu": {"cores": 2}, "memory": {"guest": "2Gi"}, "devices": devices}
    volumes = [{"name": "root", "containerDisk": {"image": GUEST_IMAGE}}]
    return {"template": {"template": {"spec": {"schedulerName": BY_HAND, "domain": domain, "volumes": volumes}}}}


def namespace(prefix: str) -> Json:
    return {"name": f"{prefix}namespace", "namespace": {}, "resources": {"requests": {"cpu": "1", "memory": "1Gi"}}}


LABELS = [
    *pods(""),
    namespace(""),
    *guests("", guest(GUEST_IMAGE)),
    *pods("slow-", readinessProbe={"exec": {"command": ["test", "-e", SIGNAL]}, "periodSeconds": 3}),
    namespace("slow-"),
    *guests("slow-", unplaced_guest()),
    *pods("mortal-", command=["sh", "-c", f"until [ -e {SIGNAL} ]; do sleep 1; done; sleep 1; exit 3"]),
    *guests("broken-", guest("localhost/missing:lab")),
]


def pool(name: str, nodes: int, labels: list[Json], **more: object) -> Json:
    spec = {
        "users": [{"kind": "User", "name": user} for user in (HOLDER, OTHER_HOLDER, STRANGER)],
        "admins": [{"kind": "User", "name": POOL_ADMIN}],
        "limits": {"nodes": nodes, "cpu": "100"},
        "defaults": {"requests": {"cpu": "10m", "memory": "16Mi"}, "limits": {"cpu": "2", "memory": "2Gi"}},
        "lease": {"default": "2h", "max": "8h", "maxHold": "12h", "keepFailed": "1h"},
        "launchTimeout": "1h",
        "labels": labels,
    }
    return ours("Pool", name, {**spec, **more})


def store(warm_kinds: list[str]) -> None:
    stock = [{**label, "minReady": 1} for label in LABELS if label["name"] in warm_kinds]
    daily = [*pods(""), namespace(""), {"name": "spare", "minReady": 1, "pod": {"image": IMAGE}}]
    apply(
        pool(MAIN, 60, LABELS, allowedImages=["localhost/*"], maxPriority=10, nodeAttributes={"rack": {"row": 7}}),
        # It has no room to boot another guest after a hand-over.
        pool(WARM, len(stock), stock),
        pool(FULL, 1, LABELS, whenFull="Queue"),
        pool(DAILY, 20, daily, podSecurity="restricted"),
        ours("PoolQuota", "each", {"perUser": True, "pools": list(NAMES), "limits": {"nodes": 50}, "tenantName": "t"}),
    )
    await_pools(*NAMES)


def read(api: Client) -> dict[str, Json]:
    """What their authors wrote, and what would show a rewrite."""
    return {
        f"{it['kind']} {it['metadata']['name']}": {
            "uid": it["metadata"]["uid"],
            "generation": it["metadata"]["generation"],
            "spec": it["spec"],
        }
        for path in (POOLS, QUOTAS)
        for it in api.get(path)["items"]
    }


def check_whole(api: Client, before: dict[str, Json]) -> None:
    after = read(api)
    expect_equal("the pools and quotas", sorted(after), sorted(before))
    for name, stored in before.items():
        expect_equal(name, after[name], stored)
    await_pools(*NAMES)
