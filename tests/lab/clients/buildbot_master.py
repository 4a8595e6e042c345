"""The master.cfg of a Buildbot with one stock Kubernetes worker."""

import base64
import json
import os
from pathlib import Path

from buildbot.plugins import schedulers, steps, util, worker  # type: ignore[import-not-found]

config = json.loads(Path(os.environ["KUBECONFIG"]).read_text())
cluster, authority = config["clusters"][0]["cluster"], Path("ca.crt").absolute()
authority.write_bytes(base64.b64decode(cluster["certificate-authority-data"]))
access = util.KubeHardcodedConfig(
    master_url=cluster["server"],
    bearerToken=config["users"][0]["user"]["token"],
    verify=str(authority),
    namespace=os.environ["POOL_NAMESPACE"],
)
# The lab's machine, as its pods see it.
MASTER = "10.200.0.1"
where = steps.ShellCommand(name="where", command="echo ran in $(cat /var/run/secrets/*/serviceaccount/namespace)")

BuildmasterConfig = {
    "buildbotNetUsageData": None,
    "buildbotURL": "http://127.0.0.1:8010/",
    "www": {"port": "tcp:8010:interface=127.0.0.1"},
    "protocols": {"pb": {"port": f"tcp:9989:interface={MASTER}"}},
    "workers": [
        worker.KubeLatentWorker(
            "pod", image="localhost/buildbot-worker:lab", masterFQDN=f"{MASTER}:9989", kube_config=access
        )
    ],
    "builders": [util.BuilderConfig(name="job", workernames=["pod"], factory=util.BuildFactory([where]))],
    "schedulers": [schedulers.ForceScheduler(name="force", builderNames=["job"])],
}
