"""Runs every neighbour. Arguments: KUBECONFIG PKI_FOLDER [NAMESPACE...]

The namespaces named are under OpenShift's constraints without a label. The kubeconfig is an administrator's, since
each controller takes on the account of the real one.
"""

import sys
from pathlib import Path

from standins.api import Client
from standins.control import start_logging
from standins.neighbours import controllers, identity, meshes, multiarch, namespaces, scc, webhooks


def main(kubeconfig: str, pki: str, *constrained: str) -> None:
    start_logging()
    client = Client(Path(kubeconfig))
    controllers.start(client)
    # The lab waits for the last to take effect.
    hooks = [*scc.hooks(client, constrained), identity.HOOK, *meshes.HOOKS, multiarch.HOOK, namespaces.hook(client)]
    webhooks.serve(client, Path(pki), hooks)


main(*sys.argv[1:])
