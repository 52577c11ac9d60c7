from dataclasses import dataclass

import pytest

from cardhive.controller.links.farm import farm_links
from cardhive.protocol import crypto
from cardhive.protocol.card import Card
from cardhive.protocol.transcript import Transcript
from cardhive.provisioning import ceremony
from cardhive.simulator.farm import Farm

CAP_HASH = bytes(range(32))


class Shelf:
    """Blank cards, each handed out once."""

    def __init__(self, farm):
        self.farm, self.links = farm, farm_links(farm.endpoint_file)
        self._unused = iter(self.links)

    async def blank(self):
        card = Card(next(self._unused))
        await card.connect()
        return card

    async def hive(self, quorum=2, count=3):
        founder, custodians = await self.blank(), [crypto.new_key() for _ in range(count)]
        points = [crypto.point_of(key) for key in custodians]
        hive = Hive(founder, custodians, await ceremony.create_hive(founder, points, quorum))
        await hive.admit(founder)
        return hive


@dataclass
class Hive:
    founder: Card
    custodians: list
    transcript: Transcript

    async def approvals(self, card, places=None):
        manifest, keys = self.transcript.manifest, (await card.identify()).keys
        places = range(manifest.quorum) if places is None else places
        return [ceremony.approve(manifest, self.custodians[at], keys, CAP_HASH) for at in places]

    async def admit(self, card, places=None, member=None, save=lambda _: None):
        approvals = await self.approvals(card, places)
        await ceremony.admit(
            self.transcript, member or self.founder, card, CAP_HASH, approvals, save
        )


@pytest.fixture(scope="package")
async def shelf(tmp_path_factory):
    async with Farm(tmp_path_factory.mktemp("blank"), 48, tight=True) as farm:
        shelf = Shelf(farm)
        yield shelf
        for link in shelf.links:
            await link.close()


@pytest.fixture
async def hive(shelf):
    """Any two of its three custodians admit a card."""
    return await shelf.hive()
