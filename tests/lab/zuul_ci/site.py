"""ZooKeeper and the launchers, as processes in the lab's network. Their logs are in the lab's folder `zuul`."""

import atexit
import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

from drive import apply, call, lab_dir, until
from standins.api import Json

# Where `install` put them, and this Python.
PROGRAMS = Path(sys.prefix).parent
PYTHON_IMAGE = "localhost/python:lab"
# The lab's node, which pods can reach too.
HOST, PORT = "10.200.0.1", 2281
ZOOKEEPER = f"{HOST}:{PORT}"
# The launcher's account. It has no right but what a pool gives it.
ACCOUNT: Json = {"kind": "ServiceAccount", "name": "zuul", "namespace": "default"}
JARS = ["zookeeper", "slf4j-simple", "netty-codec", "netty-resolver", "netty-transport-native-unix-common"]

signal.signal(signal.SIGTERM, signal.default_int_handler)


class Process:
    """It ends, with its children, when its `with` does."""

    def __init__(self, log: Path, *command: str | Path, env: dict[str, str] | None = None) -> None:
        self.log = log
        with log.open("w") as output:
            self._child = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=os.environ | (env or {}),
                start_new_session=True,
            )
        # An interrupted test skips its clean-ups.
        atexit.register(self.__exit__)

    def send(self, number: signal.Signals) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self._child.pid, number)

    def wait(self) -> int:
        return self._child.wait(60)

    def __enter__(self) -> "Process":
        return self

    def __exit__(self, *_: object) -> None:
        if self._child.poll() is None:
            self.send(signal.SIGTERM)
            with suppress(subprocess.TimeoutExpired):
                self._child.wait(5)
            self.send(signal.SIGKILL)
            self.wait()


def certificates(folder: Path) -> None:
    """Like those of Zuul's own script: RSA, and with no name but the subject's, which is not the server's address."""
    folder.mkdir(parents=True)
    (folder / "extensions").write_text("basicConstraints=CA:FALSE\n")

    def openssl(words: str, stdin: str = "") -> str:
        return call("openssl", *words.split(), stdin=stdin, cwd=folder)

    openssl("req -x509 -nodes -newkey rsa:2048 -subj /CN=caroot -keyout ca.key -out ca.crt")
    for name in ("server", "client"):
        request = openssl(f"req -nodes -newkey rsa:2048 -subj /CN={name} -keyout {name}.key")
        openssl(f"x509 -req -CA ca.crt -CAkey ca.key -CAcreateserial -extfile extensions -out {name}.crt", request)
    (folder / "server.pem").write_text("".join((folder / f"server.{end}").read_text() for end in ("crt", "key")))


class Site(ExitStack):
    """A ZooKeeper. What is started for it ends with it."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.folder = lab_dir() / "zuul" / name
        self.tls = self.folder / "tls"
        self._launchers = 0
        shutil.rmtree(self.folder, ignore_errors=True)
        certificates(self.tls)
        self._write_kubeconfig()
        settings = {
            "dataDir": self.folder / "data",
            "tickTime": 2000,
            "forceSync": "no",
            "admin.enableServer": "false",
            "serverCnxnFactory": "org.apache.zookeeper.server.NettyServerCnxnFactory",
            "secureClientPortAddress": HOST,
            "secureClientPort": PORT,
            "ssl.keyStore.location": self.tls / "server.pem",
            "ssl.trustStore.location": self.tls / "ca.crt",
            "ssl.trustStore.type": "PEM",
        }
        config = self.write("zoo.cfg", "".join(f"{key}={value}\n" for key, value in settings.items()))
        classes = ":".join(f"/usr/share/java/{jar}.jar" for jar in JARS)
        server = "org.apache.zookeeper.server.ZooKeeperServerMain"
        self.enter_context(self.start("zookeeper", "java", "-Xmx256m", "-cp", classes, server, config))
        until("ZooKeeper", lambda: "bound to port" in (self.folder / "zookeeper.log").read_text())

    def _write_kubeconfig(self) -> None:
        apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "zuul", "namespace": "default"}})
        config = json.loads(call("kubectl", "config", "view", "--raw", "--minify", "-o", "json"))
        config["users"][0]["user"] = {"token": call("kubectl", "create", "token", "zuul", "--duration=6h")}
        self.write("kubeconfig", json.dumps(config))

    def write(self, name: str, text: str) -> Path:
        path = self.folder / name
        path.touch(0o600)
        path.write_text(text)
        return path

    def start(self, name: str, *command: str | Path, env: dict[str, str] | None = None) -> Process:
        return Process(self.folder / f"{name}.log", *command, env=env)

    def unready_launcher(self, *flags: str, ca: Path | None = None) -> Process:
        self._launchers += 1
        files = {"ca": ca or self.tls / "ca.crt", "cert": self.tls / "client.crt", "key": self.tls / "client.key"}
        command = ["kubectl-nodepool", "zuul", f"--zookeeper={ZOOKEEPER}", *flags]
        command += [f"--zookeeper-{name}={path}" for name, path in files.items()]
        return self.start(f"launcher-{self._launchers}", *command, env={"KUBECONFIG": str(self.folder / "kubeconfig")})

    def launcher(self, *flags: str) -> Process:
        """Ours, once it has registered."""
        process = self.unready_launcher(*flags)
        self.push(process)
        until(f"the launcher of {process.log}", lambda: "serving" in process.log.read_text())
        return process

    def nodepool(self, driver: str, labels: list[Json], image: str) -> Process:
        """Nodepool's launcher, with labels of pods."""
        apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "theirs"}})
        kind = {"type": "pod"} if driver == "kubernetes" else {}
        pods = [{"name": label["name"], "image": image} | kind for label in labels]
        context = call("kubectl", "config", "current-context")
        pools = [{"name": "theirs", "labels": pods}]
        files = {"ca": "ca.crt", "cert": "client.crt", "key": "client.key"}
        config = {
            "zookeeper-servers": [{"host": HOST, "port": PORT}],
            "zookeeper-tls": {key: str(self.tls / name) for key, name in files.items()},
            "labels": labels,
            "providers": [{"name": "theirs", "driver": driver, "context": context, "pools": pools}],
        }
        path = self.write("nodepool.yaml", json.dumps(config))
        return self.start("nodepool", PROGRAMS / "nodepool/bin/nodepool-launcher", "-f", "--no-webapp", "-c", path)


def nodes(pool: str) -> list[Json]:
    """Those that are not warm, and not on their way out."""
    listed: list[Json] = json.loads(call("kubectl-nodepool", "list", "--pool", pool, "-o", "json"))["items"]
    return [node for node in listed if node["holder"] and node["state"] != "deleting"]
