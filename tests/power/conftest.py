import pytest

from cardhive.controller.links.farm import farm_links
from cardhive.protocol import crypto
from cardhive.protocol.card import Card
from cardhive.provisioning import ceremony
from cardhive.simulator.farm import Farm
from tests.applet.driver import Driver
from tests.credits.till import Till
from tests.power.bench import CAP_HASH, Lab

# Each cut of a command for a blank card uses one up.
CARDS = 96


@pytest.fixture(scope="package")
async def lab(tmp_path_factory):
    async with Farm(tmp_path_factory.mktemp("power"), CARDS) as farm:
        links, custodians = farm_links(farm.endpoint_file), [crypto.new_key() for _ in range(2)]
        cards = [Card(link) for link in links[:2]]
        identities = [await card.connect() for card in cards]
        points = [crypto.point_of(key) for key in custodians]
        transcript = await ceremony.create_hive(cards[0], points, len(points))
        manifest, tills = transcript.manifest, []
        for index, (card, identity) in enumerate(zip(cards, identities, strict=True)):
            approvals = [
                ceremony.approve(manifest, it, identity.keys, CAP_HASH) for it in custodians
            ]
            await ceremony.admit(transcript, cards[0], card, CAP_HASH, approvals, lambda _: None)
            tills.append(await Till.of(Driver(farm, index, card, manifest)))
        yield Lab(farm, links, transcript, custodians, tills)
        for link in links:
            await link.close()
