"""Commands that are nearly right, in APDUs that are sound, odd or broken."""

from typing import NamedTuple

from cardhive.protocol.codes import Instruction

MORE_DATA = 0x61
PIECE = 8
_MAX_RESPONSE_APDUS = 1000


class Command(NamedTuple):
    instruction: int
    data: bytes = b""
    p1: int = 0
    p2: int = 0


def altered(data, donor, chance):
    """With a bit or a byte changed, cut, padded, or spliced with itself or with `donor`."""
    # Kinds and lengths stand mostly at the start.
    at = chance.randrange(chance.choice([len(data), len(data), min(len(data), 4)]) + 1)
    start, byte, rest = data[:at], int.from_bytes(data[at : at + 1]), data[at + 1 :]
    return chance.choice(
        [
            start + bytes([byte ^ 1 << chance.randrange(8)]) + rest,
            start + bytes([chance.choice([0, 0x7F, 0x80, 0xFF])]) + rest,
            start + chance.randbytes(1) + rest,
            start,
            start + rest,
            data[:-1],
            data + chance.randbytes(chance.choice([1, 8, 16, 300])),
            data * 2,
            start + donor[chance.randrange(len(donor) + 1) :],
        ]
    )


def mutant(command, donor, chance):
    parameter = chance.choice([1, 2, 3, 4, 0x7F, 0x80, 0xFF, chance.randrange(256)])
    return chance.choice(
        [
            *[command._replace(data=altered(command.data, donor.data, chance))] * 6,
            command._replace(p1=parameter),
            command._replace(p2=parameter),
            command._replace(instruction=chance.choice(list(Instruction))),
            command,  # To be framed oddly, or abandoned.
        ]
    )


def framed(command, chance):
    """As one extended APDU, as one short one, or as a chain that is cut at random."""
    head, data = bytes([command.instruction, command.p1, command.p2]), command.data
    expected = bytes([chance.choice([0, 0, 1, 16, 255])])
    if not data:
        return [b"\x80" + head + expected]
    if chance.random() < 0.3:
        return [b"\x80" + head + len(data).to_bytes(3) + data + b"\0" + expected]
    apdus = []
    while data:
        size = chance.choice([255, 255, chance.randrange(1, 256)])
        piece, data = data[:size], data[size:]
        apdus.append(bytes([0x90 if data else 0x80]) + head + bytes([len(piece)]) + piece)
    return [*apdus[:-1], apdus[-1] + expected]


def get_response(chance):
    return bytes([0, Instruction.GET_RESPONSE, 0, 0, chance.choice([0, 0, 1, 7, 255])])


def disturbed(apdus, chance):
    """Perhaps left unfinished, or with an APDU lost, doubled, or of another length than it says."""
    at = chance.randrange(len(apdus))
    before, apdu, after = apdus[:at], apdus[at], apdus[at + 1 :]
    return chance.choice(
        [
            *[apdus] * 6,
            [*before, b"\x90" + apdu[1:]],
            [*before, *after] or apdus,
            [*before, apdu, apdu, *after],
            [*before, apdu, get_response(chance), *after],
            [*before, apdu[:4] + chance.randbytes(1) + apdu[5:], *after],
        ]
    )


async def send_oddly(link, command, chance):
    """Reads some or all of the response, and may ask for more than there is."""
    for apdu in disturbed(framed(command, chance), chance):
        response = await link.transmit(apdu)
    for _ in range(chance.choice([0, 1, *[_MAX_RESPONSE_APDUS] * 4])):
        if response[-2] != MORE_DATA:
            break
        response = await link.transmit(get_response(chance))
    if chance.random() < 0.3:
        await link.transmit(get_response(chance))


class Secrets:
    """Knows any eight bytes in a row of each secret, but for those that look like padding."""

    def __init__(self, named):
        self._names = {
            piece: name
            for name, secret in named.items()
            for piece in _pieces(secret)
            if len(set(piece)) > PIECE // 2
        }
        assert set(self._names.values()) == set(named)

    def found_in(self, data):
        return {self._names[piece] for piece in _pieces(data) if piece in self._names}


def _pieces(data):
    return (bytes(data[at : at + PIECE]) for at in range(len(data) - PIECE + 1))
