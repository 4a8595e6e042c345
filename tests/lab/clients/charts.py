"""Helm in a namespace node, with the credentials that `run` gives a job."""

import subprocess

from clients import HERE, PATIENCE_SECONDS, Site, expect, site
from drive import IMAGE, call
from standins.api import Json

WEB = "localhost/web:lab"
HOSTS = ["*.{namespace}.lab.test"]
# A chart's objects are gone once Helm is done, and the node's own are not its to remove.
CYCLE = """set -eu; namespace=$(kubectl config view --minify -o 'jsonpath={{..namespace}}')
helm install app {chart} {flags}
kubectl rollout status deployment --timeout=5m
kubectl get all
helm test app --logs
helm upgrade app {chart} {flags}
helm uninstall app --wait
echo "left: $(kubectl get deploy,sts,cj,svc,ing,hpa,pdb,netpol,role -o name | grep -v nodepool- | xargs)."
"""
OPEN = "--set network.open=true --set ingress.className=shared --set ingress.host=app.$namespace.lab.test"


def labels(**namespace: object) -> list[Json]:
    return [{"name": "scratch", "resources": {"requests": {"cpu": "500m", "memory": "1Gi"}}, "namespace": namespace}]


def cycle(here: Site, chart: object, flags: str) -> subprocess.CompletedProcess[str]:
    """Installs, tests, upgrades and uninstalls."""
    job = ["kubectl-nodepool", "run", "scratch", "--pool", here.name, "--no-stdin", "--"]
    command = [*job, "sh", "-c", CYCLE.format(chart=f"'{chart}'", flags=flags)]
    return subprocess.run(
        command, env=here.environment, capture_output=True, text=True, check=False, timeout=2 * PATIENCE_SECONDS
    )


def expect_whole(done: subprocess.CompletedProcess[str], printed_by_test: str) -> None:
    wanted = ["horizontalpodautoscaler.autoscaling/", "Phase:          Succeeded", printed_by_test, "left: ."]
    expect(done.returncode == 0 and all(text in done.stdout for text in wanted), done.stdout + done.stderr)


def whole() -> None:
    with site("helm-whole", labels=labels()) as here:
        expect_whole(cycle(here, HERE / "chart", ""), "served")


def opened() -> None:
    with site("helm-closed", labels=labels()) as here:
        refused = cycle(here, HERE / "chart", OPEN)
        # Helm stops at the first kind that is refused.
        expect(refused.returncode and "use a label with namespace." in refused.stderr, refused.stdout + refused.stderr)
    with site("helm-open", labels=labels(anyNetworkPolicy=True, ingressHosts=HOSTS)) as here:
        expect_whole(cycle(here, HERE / "chart", OPEN), "served")


def created() -> None:
    with site("helm-created", labels=labels(ingressHosts=HOSTS)) as here:
        call("helm", "create", "app", cwd=here.folder)
        # The lab has neither Docker Hub nor DNS, and no value of the chart reaches these two.
        test = here.folder / "app/templates/tests/test-connection.yaml"
        text = test.read_text().replace("image: busybox", f"image: {IMAGE}")
        test.write_text(text.replace("""args: ['{{ include "app.fullname" . }}:""", "args: ['$(APP_SERVICE_HOST):"))
        repository, tag = WEB.split(":")
        values = [
            f"image.repository={repository},image.tag={tag}",
            "autoscaling.enabled=true",
            "ingress.enabled=true,ingress.className=shared,ingress.hosts[0].host=app.$namespace.lab.test",
            "ingress.hosts[0].paths[0].path=/,ingress.hosts[0].paths[0].pathType=Prefix",
        ]
        flags = " ".join(["--wait", *(f'--set "{value}"' for value in values)])
        expect_whole(cycle(here, here.folder / "app", flags), "'index.html' saved")
