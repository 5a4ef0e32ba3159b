"""A real Prometheus, with the rules and the scrape config that the project ships."""

import shutil

import httpx
import yaml

from tests.support.processes import CACHE, ROOT, Process, free_port

RULES = ROOT / "deploy/alerts.yml"


def program(name):
    """`.ci/run` unpacks Debian's package into the cache."""
    found = shutil.which(name) or shutil.which(name, path=CACHE / "prometheus/usr/bin")
    assert found, "these tests need Prometheus and its promtool"
    return found


class Prometheus(Process):
    """It scrapes `ports` in place of the config's own targets, and does everything once a second."""

    def __init__(self, folder, config_text, ports):
        config, port = yaml.safe_load(config_text), free_port()
        config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        (job,) = config["scrape_configs"]
        job["static_configs"] = [{"targets": [f"127.0.0.1:{each}" for each in ports]}]
        (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        shutil.copy(RULES, folder)
        options = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        command = [program("prometheus"), *options, f"--web.listen-address=127.0.0.1:{port}"]
        super().__init__(command, port, folder / "prometheus.log", cwd=folder)

    def ask(self, path, **params):
        """None while it starts."""
        reply = httpx.get(f"{self.url}/api/v1/{path}", params=params, trust_env=False, timeout=30)
        assert reply.status_code in (200, 503), reply.text
        return reply.json()["data"] if reply.is_success else None

    def query(self, expression):
        data = self.ask("query", query=expression)
        return data["result"] if data else []

    def alerts(self):
        """The labels and annotations of those that fire, by name."""
        firing = (alert for alert in self.ask("alerts")["alerts"] if alert["state"] == "firing")
        return {alert["labels"]["alertname"]: alert["labels"] | alert["annotations"] for alert in firing}
