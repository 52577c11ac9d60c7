"""The client's half of RFC 9497's OPRF(P-256, SHA-256), and checks on a card's answers.

A card has the key k, and everybody has y = k·G. An answer is an uncompressed point or, from a
card without full-point ECDH, its x alone.
"""

import hashlib
from collections.abc import Sequence

from cardhive.client._kms.group import SIZE, G, Point, inverse, random_scalar
from cardhive.client._kms.hashing import hash_to_curve
from cardhive.protocol.errors import IntegrityError, InvalidInputError

MAX_INPUT_BYTES = 0xFFFF
_DOMAIN = b"HashToGroup-OPRFV1-\x00-P256-SHA256"


class WrongAnswerError(IntegrityError):
    def __init__(self) -> None:
        super().__init__("the hive's answer does not fit the public key")


def input_of(object_id: bytes | str) -> bytes:
    try:
        data = object_id.encode() if isinstance(object_id, str) else object_id
    except UnicodeEncodeError:
        raise InvalidInputError("an object id is not valid Unicode") from None
    if not isinstance(data, bytes) or not 1 <= len(data) <= MAX_INPUT_BYTES:
        raise InvalidInputError(f"an object id is text or bytes, of 1 to {MAX_INPUT_BYTES:,} bytes")
    return data


class Blinding:
    """One evaluation. `element` is r·H, which says nothing of the input that H is the hash of."""

    def __init__(self, data: bytes, blind: int | None = None) -> None:
        self._data = data
        self._blind = blind or random_scalar()
        self.element = self._blind * hash_to_curve(data, _DOMAIN)

    def finalize(self, evaluated: Point) -> bytes:
        unblinded = (inverse(self._blind) * evaluated).compressed
        fields = (len(field).to_bytes(2) + field for field in (self._data, unblinded))
        return hashlib.sha256(b"".join(fields) + b"Finalize").digest()


class Challenge:
    """A second point, which only the true k answers to match its answer to the first.

    For the element r·H it is c·H + d·G, with c = t·r. Both answers then unblind to the same point
    exactly if the second is t times the first, plus d·y.
    """

    def __init__(self, element: Point) -> None:
        self._t, self._d = random_scalar(), random_scalar()
        second = self._t * element + Point.times_base(self._d)
        self.points = [element.uncompressed, second.uncompressed]

    def verified(self, answers: Sequence[bytes], public_key: Point) -> Point:
        """k times the element. The check also settles its sign, so any card needs one request."""
        first, second = answers
        return _fitting(first, self._t, self._d * public_key, second)


def is_whole(answer: bytes) -> bool:
    return len(answer) != SIZE


def x_of(answer: bytes) -> bytes:
    return point_of(answer).x_bytes


def point_of(answer: bytes) -> Point:
    """Right but for its sign, unless the answer is whole."""
    try:
        return Point.decode(answer) if is_whole(answer) else Point.lift(answer)
    except InvalidInputError:
        raise WrongAnswerError from None


def neighbour(element: Point) -> Point | None:
    """The point whose answer settles the sign. ±G needs none, and -G would have none."""
    return None if element.x == G.x else element + G


def settle(element: Point, answer: bytes, neighbours: bytes | None, public_key: Point) -> Point:
    """k·P from its x. Of the two candidates, only k·P + y has the x of k·(P + G)."""
    if neighbours is not None:
        return _fitting(answer, 1, public_key, neighbours)
    if x_of(answer) != public_key.x_bytes:
        raise WrongAnswerError
    return public_key if element == G else -public_key


def _fitting(answer: bytes, scale: int, offset: Point, check: bytes) -> Point:
    """The point that `answer` stands for, given that `check` stands for scale·it + offset."""
    point, expected = point_of(answer), point_of(check)
    scaled = point if scale == 1 else scale * point
    if (scaled + offset).x == expected.x:
        return point
    if not is_whole(answer) and (-scaled + offset).x == expected.x:
        return -point
    raise WrongAnswerError
