"""A real Zuul, with the jobs of the folder `project`."""

import configparser
import io
import json
import os
import secrets
import shutil
import sys
import tempfile
import urllib.request
from pathlib import Path
from typing import Any

from drive import call, until
from standins.api import Json
from zuul_ci.site import PROGRAMS, ZOOKEEPER, Site

API = "http://127.0.0.1:9000/api/tenant/lab"
PATIENCE = 900


class Zuul:
    """Its scheduler, executor and web server, which end with the site."""

    def __init__(self, site: Site) -> None:
        self._folder = folder = site.folder
        for name in ("bin", "executor", "scheduler"):
            (folder / name).mkdir()
        # A build has SSH's control sockets in it, whose paths must be short.
        self._builds_folder = Path(site.enter_context(tempfile.TemporaryDirectory()))
        # Playbooks see only the folders that the configuration names.
        shutil.copy(shutil.which("kubectl") or "kubectl", folder / "bin")
        shutil.copytree(Path(__file__).parent / "project", folder / "git/config")
        self._git("init", "--initial-branch=master")
        self._git("add", ".")
        self._git("-c", "user.name=lab", "-c", "user.email=lab@example.com", "commit", "--message=Jobs")
        call("ssh-keygen", "-t", "ed25519", "-N", "", "-f", folder / "key")
        self.public_key = (folder / "key.pub").read_text().strip()
        config = site.write("zuul.conf", self._config(site))
        path = {"PATH": f"{folder / 'bin'}:{os.environ['PATH']}"}
        for name, *flags in (["scheduler"], ["executor", "--keep-jobdir"], ["web"]):
            site.enter_context(
                site.start(name, PROGRAMS / f"zuul/bin/zuul-{name}", "-f", "-c", config, *flags, env=path)
            )
        token = "create-auth-token --auth-config lab --user admin --tenant lab --expires-in 86400"
        self._token = call(PROGRAMS / "zuul/bin/zuul-admin", "-c", config, *token.split())
        until("Zuul's tenant", lambda: self.api("job/pod"), PATIENCE, 1)

    def _git(self, *words: str) -> str:
        return call("git", *words, cwd=self._folder / "git/config")

    def _config(self, site: Site) -> str:
        folder, secret = self._folder, secrets.token_hex(32)
        tenants = [{"tenant": {"name": "lab", "source": {"local": {"config-projects": ["config"]}}}}]
        visible = f"{folder}/bin:{sys.base_prefix}"
        sections: dict[str, Json] = {
            "zookeeper": {"hosts": ZOOKEEPER, "session_timeout": 40, "tls_ca": site.tls / "ca.crt"}
            | {"tls_cert": site.tls / "client.crt", "tls_key": site.tls / "client.key"},
            "keystore": {"password": secret},
            "database": {"dburi": f"sqlite:///{folder}/builds.db"},
            "connection local": {"driver": "git", "baseurl": folder / "git"},
            "auth lab": {"driver": "HS256", "secret": secret, "allow_authz_override": "true"}
            | dict.fromkeys(["realm", "client_id", "issuer_id"], "lab"),
            "merger": {"git_user_name": "lab", "git_user_email": "lab@example.com"},
            "scheduler": {"tenant_config": site.write("tenants.yaml", json.dumps(tenants))},
            "web": {"listen_address": "127.0.0.1"},
            "executor": {"hostname": "localhost", "private_key_file": folder / "key", "sigterm_method": "stop"}
            | {"git_dir": folder / "executor/git", "job_dir": self._builds_folder}
            | {"ansible_root": PROGRAMS / "ansible", "manage_ansible": "false"}
            | dict.fromkeys(["trusted_ro_paths", "untrusted_ro_paths"], visible)
            # A busy machine must not keep it from taking jobs, or fail them.
            | {"load_multiplier": 100, "min_avail_hdd": 0, "min_avail_mem": 0, "ansible_setup_timeout": 600},
        }
        for name in ("scheduler", "executor", "web"):
            sections[name] |= {"state_dir": folder / name, "command_socket": folder / f"{name}.socket"}
        parser, text = configparser.ConfigParser(), io.StringIO()
        parser.read_dict(sections)
        parser.write(text)
        return text.getvalue()

    def api(self, path: str, body: Json | None = None, method: str | None = None) -> Any:  # noqa: ANN401
        headers = {"Authorization": self._token, "Content-Type": "application/json"}
        request = urllib.request.Request(
            f"{API}/{path}", json.dumps(body).encode() if body else None, headers, method=method
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=120) as answer:
            return json.loads(answer.read() or "null")

    def start(self, pipeline: str) -> Json:
        """Runs a pipeline on a new tag. Returns what names the item."""
        item = {"pipeline": pipeline, "ref": f"refs/tags/{pipeline}-{secrets.token_hex(4)}"}
        self._git("update-ref", item["ref"], "HEAD")
        self.api("project/config/enqueue", item | {"oldrev": "0" * 40, "newrev": self._git("rev-parse", "HEAD")})
        return item

    def _builds(self, item: Json) -> list[Json]:
        return list(self.api(f"builds?ref={item['ref']}"))

    def results(self, item: Json) -> dict[str, str]:
        """Waits for its end. By job."""
        until(item["ref"], lambda: self.api(f"buildsets?ref={item['ref']}")[0]["result"], PATIENCE, 1)
        until("its builds' results", lambda: all(build["result"] for build in self._builds(item)), PATIENCE, 1)
        return {build["job_name"]: build["result"] for build in self._builds(item)}

    def log(self, item: Json) -> str:
        """What its jobs have printed so far, which is what Zuul streams to a browser."""
        logs = (self._builds_folder / f"{build['uuid']}/work/logs/job-output.txt" for build in self._builds(item))
        return "".join(log.read_text() for log in logs if log.exists())
