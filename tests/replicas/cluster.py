"""Two replicas behind a real nginx, with the settings that the project ships."""

import contextlib
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support.adapter import AdapterProcess, Clients
from tests.support.certificates import self_signed
from tests.support.processes import ROOT, Process, free_port, wait_until

NGINX = shutil.which("nginx") or "/usr/sbin/nginx"
AROUND = """
daemon off;
master_process off;
pid nginx.pid;
events {{ worker_connections 4096; }}
http {{
    access_log off;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi;
    scgi_temp_path scgi;
    add_header x-replica $upstream_addr always;
    {shipped}
}}
"""


def nginx(folder, ports, *, tls=False, changes=None):
    """nginx with the shipped file, before replicas on `ports`. `changes` replaces text of that file."""
    port, shipped = free_port(), (ROOT / "deploy/nginx.conf").read_text()
    addresses = {f"adapter-{n}:8080": f"127.0.0.1:{each}" for n, each in enumerate(ports, 1)}
    listen = f"listen 127.0.0.1:{port}"
    if tls:
        self_signed(folder, "site")
        listen += " ssl; ssl_certificate site.crt; ssl_certificate_key site.key"
    for theirs, ours in {**(changes or {}), **addresses, "listen 8080": listen}.items():
        assert theirs in shipped
        shipped = shipped.replace(theirs, ours)
    (folder / "nginx.conf").write_text(AROUND.format(shipped=shipped))
    return Process([NGINX, "-p", folder, "-c", "nginx.conf", "-e", "stderr"], port, folder / "nginx.log")


class Cluster(Clients):
    """`arguments` are for `adapter serve`. Each replica finds a port of its own in METRICS_PORT."""

    def __init__(self, config_text, *arguments, tls=False, read_timeout=None, changes=None):
        self._config_text = config_text
        self._arguments = arguments
        self._tls = tls
        self._changes = changes or {}
        if read_timeout:
            self._changes |= {"timeout 65m": f"timeout {read_timeout}", "fail_timeout=3s": "max_fails=0"}

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="adapter-cluster-")))
            self.replicas = [self._replica(folder) for _ in range(2)]
            with ThreadPoolExecutor() as pool:
                list(pool.map(stack.enter_context, self.replicas))
            ports = [one.port for one in self.replicas]
            self.nginx = stack.enter_context(nginx(folder, ports, tls=self._tls, changes=self._changes))
            self.port = self.nginx.port
            self.url = f"{'https' if self._tls else 'http'}://127.0.0.1:{self.port}"
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        with self._stack:
            faults = [
                line for one in self.replicas for line in one.output().splitlines() if '"error"' in line
            ]
        assert not faults

    def answered(self, reply):
        """The replica that gave a reply."""
        return next(one for one in self.replicas if reply.headers["x-replica"].endswith(f":{one.port}"))

    def other(self, replica):
        return self.replicas[self.replicas[0] is replica]

    def next_goes_to(self, replica, seconds=10):
        """Takes round robin on to where the next request goes to `replica`."""
        with self.http("") as http:
            wait_until(lambda: self.answered(http.get("/healthz")) is not replica, seconds)

    def _replica(self, folder):
        environment = {"METRICS_PORT": str(free_port())}
        return AdapterProcess(self._config_text, folder, *self._arguments, env=environment)
