"""A real ceremony's transcript, altered."""

import itertools
import json
import re

import pytest

from cardhive.protocol.errors import CardhiveError, IntegrityError
from cardhive.protocol.transcript import Transcript


@pytest.fixture(scope="module")
async def transcript(shelf):
    hive = await shelf.hive()
    await hive.retire(await hive.new_member())
    await hive.new_member()
    await hive.rotate()
    return hive.transcript


def test_no_character_can_change(transcript):
    """In one line of each kind. Of a long run of hex digits, every seventh is tried."""
    lines = transcript.encode().splitlines(keepends=True)
    kinds = {json.loads(line)["type"]: number for number, line in reversed([*enumerate(lines)])}
    assert len(kinds) == 5
    for number in kinds.values():
        before, line = b"".join(lines[:number]), lines[number]
        after = lines[1] if number == 0 else b""  # The first line alone has no custodian's word.
        Transcript.decode(before + line + after)
        for at, character in enumerate(line):
            if at % 7 == 0 or not re.fullmatch(b"[0-9a-f]{5}", line[at - 2 : at + 3]):
                altered = line[:at] + (b"1" if character == ord("0") else b"0") + line[at + 1 :]
                with pytest.raises(CardhiveError):
                    Transcript.decode(before + altered + after)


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


def test_a_card_cannot_be_cut_out_by_chaining_the_rest_anew(transcript):
    without_second = Transcript.decode(b"\n".join(transcript.encode().splitlines()[:3]))
    third = list(transcript.members.values())[2].admission
    with pytest.raises(IntegrityError):
        without_second.append(third.model_copy(update={"previous": without_second.head}))


def test_a_transcript_extends_its_beginnings_and_nothing_else(transcript):
    lines = transcript.encode().splitlines(keepends=True)
    for count in range(1, len(lines)):
        beginning = Transcript.decode(b"".join(lines[:count]))
        assert transcript.extends(beginning)
        assert not beginning.extends(transcript)
