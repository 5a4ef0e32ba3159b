"""Two replicas behind a real nginx, with the settings that the project ships."""

import contextlib
import re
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
events {{}}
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


class Cluster(Clients):
    def __init__(self, config_text, *, tls=False, read_timeout=None):
        self._config_text = config_text
        self._tls = tls
        self._read_timeout = read_timeout

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="adapter-cluster-")))
            self.replicas = [AdapterProcess(self._config_text, folder) for _ in range(2)]
            with ThreadPoolExecutor() as pool:
                list(pool.map(stack.enter_context, self.replicas))
            self.port = stack.enter_context(self._nginx(folder)).port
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

    def _nginx(self, folder):
        port, shipped = free_port(), (ROOT / "deploy/nginx.conf").read_text()
        addresses = {f"adapter-{n}:8080": f"127.0.0.1:{one.port}" for n, one in enumerate(self.replicas, 1)}
        listen = f"listen 127.0.0.1:{port}"
        if self._tls:
            self_signed(folder, "site")
            listen += " ssl; ssl_certificate site.crt; ssl_certificate_key site.key"
        for theirs, ours in {**addresses, "listen 8080": listen}.items():
            assert theirs in shipped
            shipped = shipped.replace(theirs, ours)
        if self._read_timeout:
            shipped = re.sub(r"(?<=proxy_read_timeout )\w+;", f"{self._read_timeout};", shipped)
            shipped = re.sub(r"(server 127[\d.:]+);", r"\1 max_fails=0;", shipped)
        (folder / "nginx.conf").write_text(AROUND.format(shipped=shipped))
        return Process([NGINX, "-p", folder, "-c", "nginx.conf", "-e", "stderr"], port, folder / "nginx.log")
