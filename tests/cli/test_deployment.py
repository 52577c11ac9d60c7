"""docs/deployment.md, step by step. Only the ports differ."""

import json
import re
import signal
import socket
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from tests.cli.load import Load
from tests.cli.processes import Server, code_blocks, run
from tests.gateway.caller import ACCEPTED, calling
from tests.programs import require


def steps_on_free_ports():
    steps = code_blocks("docs/deployment.md", "sh")
    with ExitStack() as sockets:
        for port in ("8443", "8444"):
            free = sockets.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            steps = [re.sub(rf"\b{port}\b", str(free), step) for step in steps]
    return steps


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    require("curl")
    folder = tmp_path_factory.mktemp("deployment")
    farm, ceremony, serve, tenant, gateway, use = steps_on_free_ports()
    with ExitStack() as servers:
        site = SimpleNamespace(folder=folder, use=use)
        site.farm = servers.enter_context(Server(farm, folder, "farm"))
        verified = run("sh", "-ec", ceremony, cwd=folder).stdout
        fingerprint = re.search(r"fingerprint +(\w+)", verified)[1]
        site.controller = servers.enter_context(Server(serve, folder, "controller"))
        run("sh", "-ec", tenant, cwd=folder, FINGERPRINT=fingerprint)
        (folder / "keys").rename(folder / "offline")
        site.gateway = servers.enter_context(Server(gateway, folder, "gateway"))
        yield site


def calling_gateway(site):
    url = re.search(r"https://\S+", site.gateway.banner)[0]
    token = (site.folder / "gateway/gateway.token").read_text().strip()
    return calling(url, site.folder / "gateway/ca.pem", token)


def test_the_last_step_verifies_through_gateway_and_command(site):
    token, *verdicts = map(
        json.loads, run("sh", "-ec", site.use, cwd=site.folder).stdout.splitlines()
    )
    assert (token["id"], verdicts) == ("alice", [ACCEPTED, ACCEPTED])


@pytest.mark.parametrize("party", ["controller", "gateway"])
async def test_one_party_is_killed_under_load_and_restarts_alone(site, party):
    load, server = Load(party), getattr(site, party)
    async with calling_gateway(site) as gateway:
        await load.until_killed(gateway, server)
    server.start()
    async with calling_gateway(site) as gateway:
        await load.check(gateway)


async def test_the_farm_restarts_alone(site):
    async with calling_gateway(site) as gateway:
        await gateway.enrol("farm")
        site.farm.kill()
        site.farm.start()
        assert await gateway.verify("755224", "farm") == ACCEPTED


def test_a_stopped_controller_is_exit_status_3(site):
    assert site.controller.stop(signal.SIGTERM) == 0
    try:
        done = run("cardhive", "token", "enrol", "x", "--tenant=acme", cwd=site.folder, status=3)
        assert "cannot reach the controller" in done.stderr
    finally:
        site.controller.start()
