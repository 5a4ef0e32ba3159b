"""The files in deploy/ that no test can run: checked against Kubernetes' schemas, and against the adapter."""

import ipaddress
import json
import re
from pathlib import PurePosixPath

import kubernetes_validate
import pytest
import yaml

from adapter.api.routes.health import READY_SECONDS
from adapter.cli import main
from adapter.commands import load_config
from tests.support.processes import ROOT

VERSIONS = ["1.33", "1.37"]
IMAGE = dict(re.findall(r"^([A-Z]+) (.*)", (ROOT / "Dockerfile").read_text(), re.MULTILINE))
CONFIG_PATH = PurePosixPath(json.loads(IMAGE["CMD"])[2])
AFTER_DRAIN_SECONDS = 30


@pytest.fixture(params=["kubernetes.yaml", "kubernetes-sqlite.yaml"])
def text(request):
    return (ROOT / "deploy" / request.param).read_text()


@pytest.fixture
def kinds(text):
    return {resource["kind"]: resource for resource in yaml.safe_load_all(text)}


@pytest.fixture
def pod(kinds):
    return kinds["Deployment"]["spec"]["template"]["spec"]


@pytest.fixture
def container(pod):
    (only,) = pod["containers"]
    return only


@pytest.fixture
def config(kinds, container, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "from-the-secret")
    for variable in container["env"]:
        monkeypatch.setenv(variable["name"], variable["value"])
    path = tmp_path / CONFIG_PATH.name
    path.write_text(kinds["ConfigMap"]["data"][path.name])
    assert main(["check", "--config", str(path)]) == 0
    return load_config(path)


def validate(text, version):
    for resource in yaml.safe_load_all(text):
        assert kubernetes_validate.validate(resource, version, strict=True) == version


@pytest.mark.parametrize("version", VERSIONS)
def test_it_meets_the_published_schemas(text, version):
    validate(text, version)


@pytest.mark.parametrize("field", ["terminationGracePeriodSeconds", "timeoutSeconds", "targetPort"])
def test_a_misspelt_field_does_not(text, field):
    with pytest.raises(kubernetes_validate.ValidationError, match=field.lower()):
        validate(text.replace(field, field.lower()), VERSIONS[-1])


def test_its_config_loads_from_where_the_image_looks_and_its_ports_agree(config, container):
    mounts = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    assert mounts["config"] == str(CONFIG_PATH.parent)
    assert ports == {"http": int(IMAGE["EXPOSE"]), "metrics": config.metrics.port}


def test_its_probes_are_answered_and_only_readiness_depends_on_the_store(container, adapter):
    probes = [container[f"{name}Probe"] for name in ("startup", "liveness", "readiness")]
    paths = [probe["httpGet"]["path"] for probe in probes]
    assert [adapter.http("", secret=None).get(path).json()["status"] for path in paths] == [
        "ok",
        "ok",
        "ready",
    ]
    assert probes[-1]["timeoutSeconds"] > READY_SECONDS


def test_a_pod_has_time_to_drain_and_is_replaced_as_its_store_needs(kinds, pod, container, config):
    strategy, sleep = kinds["Deployment"]["spec"]["strategy"], 0
    if config.store.url.startswith("sqlite"):
        assert strategy == {"type": "Recreate"} and pod["securityContext"]["fsGroup"]
        folder = str(PurePosixPath(config.store.url.removeprefix("sqlite:///")).parent)
        assert {"name": "data", "mountPath": folder} in container["volumeMounts"]
    else:
        assert strategy["rollingUpdate"]["maxUnavailable"] == 0
        sleep = int(container["lifecycle"]["preStop"]["exec"]["command"][1])
    assert pod["terminationGracePeriodSeconds"] >= sleep + config.server.drain_seconds + AFTER_DRAIN_SECONDS


def test_each_replica_that_nginx_names_has_an_address_that_compose_gives_to_no_other():
    text = re.sub(r"\$\{\w+:-(.*?)\}", r"\1", (ROOT / "deploy/compose.yaml").read_text())
    compose = yaml.safe_load(text)
    names = set(re.findall(r"^ +server ([\w-]+):", (ROOT / "deploy/nginx.conf").read_text(), re.MULTILINE))
    addresses = {compose["services"][name]["networks"]["default"]["ipv4_address"] for name in names}
    (network,) = compose["networks"]["default"]["ipam"]["config"]
    assert len(addresses) == len(names) == 2
    for address in map(ipaddress.ip_address, addresses):
        assert address in ipaddress.ip_network(network["subnet"])
        assert address not in ipaddress.ip_network(network["ip_range"])
