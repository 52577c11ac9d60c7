"""Commands over links that behave as T=0 readers and broken ones do."""

import random

import pytest

from cardhive.protocol.card import Card, CardError
from cardhive.protocol.codes import Instruction
from cardhive.protocol.link import LinkError

OK = b"\x90\x00"
DATA = random.Random(0).randbytes(323)


class Script:
    """A link that gives these responses in turn, and the last one for ever."""

    name, extended = "the reader", False

    def __init__(self, *responses):
        self.responses, self.sent = responses, []

    async def transmit(self, apdu):
        self.sent.append(apdu)
        return self.responses[min(len(self.sent), len(self.responses)) - 1]


async def test_a_reply_of_323_bytes_that_starts_with_6100_arrives_whole():
    link = Script(b"\x61\x00", DATA[:256] + b"\x61\x43", DATA[256:] + OK)
    assert await Card(link).command(Instruction.EXECUTE, b"x") == DATA
    assert [each.hex() for each in link.sent[1:]] == ["00c0000000", "00c0000043"]


async def test_a_wrong_length_is_sent_again_with_the_right_one():
    link = Script(b"\x6c\x84", DATA[:0x84] + OK)
    assert await Card(link).command(Instruction.IDENTIFY) == DATA[:0x84]
    assert link.sent[1] == link.sent[0][:4] + b"\x84"


async def test_a_command_with_data_never_runs_twice():
    link = Script(b"\x6c\x10", OK)
    with pytest.raises(CardError, match="6C10"):
        await Card(link).command(Instruction.EXECUTE, b"x")


@pytest.mark.parametrize("length", [1, 254, 255, 256, 510, 511])
async def test_long_data_is_chained(length):
    link, data = Script(OK), (DATA * 2)[:length]
    await Card(link).command(Instruction.EXECUTE, data)
    assert [each[0] for each in link.sent] == [0x90] * ((length - 1) // 255) + [0x80]
    assert b"".join(each[5 : 5 + each[4]] for each in link.sent) == data


async def test_a_refusal_ends_a_chain():
    link = Script(b"\x66\x05")
    with pytest.raises(CardError, match="bad context"):
        await Card(link).command(Instruction.EXECUTE, DATA)
    assert len(link.sent) == 1


@pytest.mark.parametrize("response", [b"", b"\x90", b"\x61\x01", b"x\x61\x00", b"\x6c\x01"])
async def test_a_mute_or_endless_card_is_given_up(response):
    with pytest.raises(LinkError, match="the reader"):
        await Card(Script(response)).command(Instruction.IDENTIFY)
