"""A real ceremony's transcript, altered."""

import itertools
import json

import pytest

from cardhive.protocol.errors import CardhiveError, IntegrityError
from cardhive.protocol.transcript import Transcript


@pytest.fixture(scope="module")
async def transcript(shelf):
    hive = await shelf.hive()
    for _ in range(2):
        await hive.admit(await shelf.blank())
    return hive.transcript


def test_no_character_can_change(transcript):
    data = b"".join(transcript.encode().splitlines(keepends=True)[:3])
    assert len(Transcript.decode(data).members) == 1
    for at, character in enumerate(data):
        with pytest.raises(CardhiveError):
            Transcript.decode(
                data[:at] + (b"1" if character == ord("0") else b"0") + data[at + 1 :]
            )


def test_no_line_can_be_dropped_repeated_or_moved(transcript):
    lines = transcript.encode().splitlines(keepends=True)
    variants = [lines[:at] + lines[at + 1 :] for at in range(len(lines) - 1)]
    variants += [lines[: at + 1] + lines[at:] for at in range(len(lines))]
    for one, other in itertools.combinations(range(len(lines)), 2):
        variants.append(swapped := list(lines))
        swapped[one], swapped[other] = lines[other], lines[one]
    for variant in variants:
        with pytest.raises(CardhiveError, match="transcript"):
            Transcript.decode(b"".join(variant))


def test_a_card_is_admitted_once(transcript):
    copy = Transcript.decode(transcript.encode())
    admission = next(iter(copy.members.values())).admission
    with pytest.raises(IntegrityError):
        copy.append(admission.model_copy(update={"previous": copy.head}))


def test_the_layout_of_the_file_does_not_matter(transcript):
    entries = map(json.loads, transcript.encode().splitlines())
    text = "\r\n\r\n".join(json.dumps(entry, sort_keys=True) for entry in entries)
    assert Transcript.decode(text.encode("utf-8-sig")).encode() == transcript.encode()


@pytest.mark.xfail(
    strict=True,
    raises=pytest.fail.Exception,
    reason="custodians do not sign the entry that theirs follows",
)
def test_a_card_cannot_be_cut_out_by_chaining_the_rest_anew(transcript):
    without_second = Transcript.decode(b"\n".join(transcript.encode().splitlines()[:3]))
    third = list(transcript.members.values())[2].admission
    with pytest.raises(IntegrityError):
        without_second.append(third.model_copy(update={"previous": without_second.head}))
