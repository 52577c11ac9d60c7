"""What cards refuse in a ceremony, whatever its host sends, and ceremonies that are cut short."""

import itertools

import pytest

from cardhive.protocol import crypto
from cardhive.protocol.codes import Instruction, Status
from cardhive.protocol.errors import ConflictError, IntegrityError, InvalidInputError
from cardhive.protocol.link import LinkError
from cardhive.protocol.transcript import AdmissionEntry, Transcript
from cardhive.provisioning import ceremony
from cardhive.provisioning.unattended import provision, transcript_path
from tests.applet.driver import flips, refusal
from tests.provisioning.conftest import CAP_HASH

P256_PRIME = 2**256 - 2**224 + 2**192 + 2**96 - 1


async def admission(card, approvals):
    """The data of ADMIT, which no host has checked."""
    keys = (await card.identify()).keys
    return AdmissionEntry(
        previous=b"",
        signing_key=keys.signing,
        agreement_key=keys.agreement,
        cap_hash=CAP_HASH,
        approvals=approvals,
    ).encode()


async def welcome_for(hive, card):
    data = await admission(card, await hive.approvals(card))
    return await hive.founder.command(Instruction.ADMIT, data)


async def join(card, manifest, welcome):
    await card.command(Instruction.OFFER_MANIFEST, manifest)
    await card.command(Instruction.JOIN, welcome)


@pytest.mark.parametrize(("quorum", "places"), [(1, [6]), (2, [5, 0]), (7, range(7))])
async def test_any_quorum_admits_a_card_through_any_member(shelf, quorum, places):
    hive, second, third = await shelf.hive(quorum, 7), await shelf.blank(), await shelf.blank()
    await hive.admit(second, places)
    await hive.admit(third, places, member=second)
    read = Transcript.decode(hive.transcript.encode())
    assert [each.has_receipt for each in read.members.values()] == [True] * 3
    assert (await third.identify()).fingerprint == read.manifest.fingerprint


async def test_a_card_counts_each_custodian_once_and_needs_a_quorum(shelf, hive):
    card = await shelf.blank()
    first, second = await hive.approvals(card)
    (signed_again,) = await hive.approvals(card, [0])
    for approvals, status in (
        ([], Status.NO_QUORUM),
        ([first], Status.NO_QUORUM),
        ([first, first], Status.NO_QUORUM),
        ([first, signed_again], Status.NO_QUORUM),
        ([first, signed_again.model_copy(update={"custodian": 1})], Status.BAD_SIGNATURE),
        ([first, second.model_copy(update={"custodian": 3})], Status.NO_QUORUM),
        ([first, second.model_copy(update={"custodian": 255})], Status.NO_QUORUM),
        (await hive.approvals(hive.founder), Status.BAD_SIGNATURE),
    ):
        data = await admission(card, approvals)
        assert await refusal(hive.founder.command(Instruction.ADMIT, data)) == status
        before = hive.transcript.encode()
        with pytest.raises(IntegrityError):
            await ceremony.admit(hive.transcript, hive.founder, card, CAP_HASH, approvals, print)
        assert hive.transcript.encode() == before
    assert (await card.identify()).fingerprint is None


async def test_no_byte_of_an_admission_can_change(hive):
    data = await admission(hive.founder, await hive.approvals(hive.founder))
    for altered in [*flips(data), data[:-1], data + b"\2"]:
        status = await refusal(hive.founder.command(Instruction.ADMIT, altered))
        assert status in set(Status) - {Status.FAULT}
    assert await refusal(hive.founder.command(Instruction.ADMIT, data)) is None


async def test_approvals_are_for_one_hive_even_with_the_same_custodians(shelf, hive):
    other = await shelf.blank()
    await ceremony.create_hive(other, hive.transcript.manifest.custodians, 2)
    data = await admission(other, await hive.approvals(other))
    assert await refusal(other.command(Instruction.ADMIT, data)) == Status.BAD_SIGNATURE
    with pytest.raises(ConflictError, match="another hive"):
        await hive.admit(other)
    with pytest.raises(ConflictError, match="another hive"):
        await ceremony.create_hive(other, hive.transcript.manifest.custodians, 1)


async def test_a_welcome_opens_only_on_its_card_and_with_its_manifest(shelf, hive):
    card, thief, manifest = await shelf.blank(), await shelf.blank(), hive.transcript.manifest
    welcome, sound = await welcome_for(hive, card), manifest.encoded
    assert await refusal(card.command(Instruction.JOIN, welcome)) == Status.WRONG_STATE
    assert await refusal(join(thief, sound, welcome)) == Status.BAD_WELCOME
    usurped = sound.replace(manifest.custodians[0], crypto.point_of(crypto.new_key()))
    assert await refusal(join(card, usurped, welcome)) == Status.BAD_WELCOME
    for altered in list(flips(welcome))[::9]:
        assert await refusal(join(card, sound, altered)) in (Status.BAD_WELCOME, Status.BAD_POINT)
    await join(card, sound, welcome)
    assert (await card.identify()).fingerprint == manifest.fingerprint


async def test_a_card_gets_hive_keys_once_and_serves_only_then(shelf, hive):
    card, manifest = await shelf.blank(), hive.transcript.manifest
    for_blank = {Instruction.CREATE_HIVE, Instruction.OFFER_MANIFEST, Instruction.JOIN}
    for each in set(Instruction) - for_blank - {Instruction.IDENTIFY, Instruction.SELF_TEST}:
        assert await refusal(card.command(each)) == Status.WRONG_STATE, each
    welcome = await welcome_for(hive, card)
    await join(card, manifest.encoded, welcome)
    for member, (instruction, data) in itertools.product(
        (card, hive.founder),
        (
            (Instruction.JOIN, welcome),
            (Instruction.OFFER_MANIFEST, manifest.encoded),
            (Instruction.CREATE_HIVE, b"\1\1" + manifest.custodians[0]),
        ),
    ):
        assert await refusal(member.command(instruction, data)) == Status.WRONG_STATE
        assert await member.command(Instruction.READ_MANIFEST) == manifest.encoded


async def test_neither_card_nor_host_founds_a_hive_on_unsound_custodians(shelf):
    card, points = await shelf.blank(), [crypto.point_of(crypto.new_key()) for _ in range(8)]
    negative = points[0][:33] + (P256_PRIME - int.from_bytes(points[0][33:])).to_bytes(32)
    for quorum, keys in (
        (0, points[:3]),
        (4, points[:3]),
        (255, points[:3]),
        (1, []),
        (2, points),
        (2, [*points[:2], points[0]]),
        (2, [points[0], negative]),
    ):
        data = bytes([quorum, len(keys)]) + b"".join(keys)
        status = await refusal(card.command(Instruction.CREATE_HIVE, data))
        assert status in (Status.MALFORMED, Status.WRONG_LENGTH)
        with pytest.raises(InvalidInputError, match=r"quorum|custodian"):
            await ceremony.create_hive(card, keys, quorum)
    assert (await card.identify()).fingerprint is None


async def test_a_power_cut_at_any_write_leaves_a_card_blank_and_fit_to_try_again(shelf):
    async def persist(card, step):
        index = shelf.links.index(card.link)
        for write in range(1, 100):
            await shelf.farm.cut_power(index, write)
            try:
                result = await step()
            except LinkError:
                assert (await card.connect()).fingerprint is None
            else:
                await shelf.farm.insert(index)
                assert write > 5
                return result
        pytest.fail("the step never ended")

    founder, card, key = await shelf.blank(), await shelf.blank(), crypto.new_key()
    points = [crypto.point_of(key)]
    transcript = await persist(founder, lambda: ceremony.create_hive(founder, points, 1))
    keys = (await card.identify()).keys
    approvals = [ceremony.approve(transcript.manifest, key, keys, CAP_HASH)]
    welcome = await founder.command(Instruction.ADMIT, await admission(card, approvals))
    await persist(card, lambda: join(card, transcript.manifest.encoded, welcome))
    await ceremony.admit(transcript, founder, card, CAP_HASH, approvals, lambda _: None)
    assert transcript.members[keys.id].has_receipt


async def test_no_key_moves_before_the_admission_is_on_record(shelf, hive):
    def full_disk(_transcript):
        raise OSError("no space left")

    card = await shelf.blank()
    with pytest.raises(OSError, match="no space"):
        await hive.admit(card, save=full_disk)
    assert (await card.identify()).fingerprint is None


async def test_provisioning_again_admits_only_the_new_cards(shelf, tmp_path):
    links = [(await shelf.blank()).link for _ in range(3)]
    first = (await provision(tmp_path, links[:1], CAP_HASH)).encode()
    with pytest.raises(ConflictError, match="none of its cards"):
        await provision(tmp_path, links[1:], CAP_HASH)
    grown = await provision(tmp_path, links[::-1], CAP_HASH)
    assert len(grown.members) == 3
    assert grown.encode().startswith(first)
    await provision(tmp_path, links, CAP_HASH)
    assert transcript_path(tmp_path).read_bytes() == grown.encode()
