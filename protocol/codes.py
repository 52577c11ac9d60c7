"""The codes that the applet and its hosts share. A test holds them to the applet's."""

from enum import IntEnum, IntFlag

PROTOCOL_VERSION = 1
APPLET_AID = bytes.fromhex("F0636172646869766501")


class Instruction(IntEnum):
    IDENTIFY = 0x10
    SELF_TEST = 0x12
    PROBE = 0x14
    CREATE_HIVE = 0x20
    READ_MANIFEST = 0x22
    ADMIT = 0x24
    OFFER_MANIFEST = 0x26
    JOIN = 0x28
    SIGN_RECEIPT = 0x2A
    DRAFT = 0x2C
    ADOPT = 0x2E
    ISSUE_CONTEXT = 0x30
    GIVE_SHARE = 0x32
    TAKE_SHARE = 0x34
    RESEAL = 0x36
    IMPORT_KEY_PART = 0x38
    EXECUTE = 0x40
    READ_KEY_PART = 0x42
    CHECKPOINT = 0x44
    PARK = 0x46
    LIST_PURSES = 0x50
    OPEN_PURSE = 0x52
    STATE_PURSE = 0x54
    GRANT = 0x56
    CARRY = 0x58
    AWAIT_CREDITS = 0x5A
    GIVE_CREDITS = 0x5C
    TAKE_CREDITS = 0x5E
    GET_RESPONSE = 0xC0


class Status(IntEnum):
    WRONG_LENGTH = 0x6700
    WRONG_STATE = 0x6985
    MALFORMED = 0x6A80
    WRONG_PARAMETER = 0x6A86
    UNKNOWN_INSTRUCTION = 0x6D00
    UNKNOWN_CLASS = 0x6E00
    BAD_SIGNATURE = 0x6601
    NO_QUORUM = 0x6602
    BAD_POINT = 0x6603
    BAD_WELCOME = 0x6604
    BAD_CONTEXT = 0x6605
    BAD_BLOB = 0x6606
    BAD_REQUEST = 0x6607
    UNKNOWN_FORMAT = 0x6608
    SLOT_COLD = 0x6609
    KEY_COLD = 0x660A
    NO_ROOM = 0x660B
    NO_CREDIT = 0x660C
    WRONG_PURSE = 0x660D
    BAD_VOUCHER = 0x660E
    WRONG_MANIFEST = 0x660F
    BAD_SHARE = 0x6610
    FAULT = 0x6F00


class Trial(IntEnum):
    MEMORY = 0
    SHA1 = 1
    SHA256 = 2
    SHA512 = 3
    CCM = 4
    RANDOM = 5
    ECDSA = 6
    ECDH = 7
    RSA_KEY = 8
    RSA_SIGN = 9
    SHA384 = 10


class Field(IntEnum):
    CONTEXT = 1
    BLOB = 2
    KEY_HEAD = 3
    REQUEST = 4
    KEY_PART = 5
    LONG_REQUEST = 6


class Operation(IntEnum):
    VERIFY = 1
    RESYNC = 2
    UNLOCK = 3
    DESCRIBE = 4
    DELETE = 5
    RESTORE = 6
    CREATE_TOKEN = 7
    GENERATE_KEY = 8
    SIGN = 9
    PUBLIC_KEY = 10
    IMPORT_KEY = 11
    DECRYPT = 12
    DERIVE = 13
    EVALUATE = 14
    MAC = 15
    WRAP = 16
    UNWRAP = 17
    MODEXP = 18
    PREPARE_MODEXP = 19
    RANDOM = 20
    ATTEST = 21
    RESCALE = 22

    @property
    def is_long(self) -> bool:
        """A long request has its command to itself."""
        return self >= Operation.CREATE_TOKEN

    @property
    def creates(self) -> bool:
        return self is Operation.GENERATE_KEY or self in _ENVELOPED

    @property
    def has_envelope(self) -> bool:
        """Whether its payload travels under the hive's import key as well."""
        return self in _ENVELOPED

    @property
    def uses_warm_key(self) -> bool:
        """For RESCALE, that is the key from which it makes its object."""
        return self in _ON_WARM_KEY

    @property
    def is_use(self) -> bool:
        """Uses are what credits pay for, and what expiry ends."""
        return self in _USES

    @property
    def names_instance(self) -> bool:
        """Whether the request's tag, and its audit record, cover the object's instance."""
        return not self.creates and self not in _UNNAMED


def _operations(names: str) -> frozenset[Operation]:
    return frozenset(Operation[name] for name in names.split())


_ENVELOPED = _operations("CREATE_TOKEN IMPORT_KEY PREPARE_MODEXP RESCALE")
_ON_WARM_KEY = _operations("SIGN PUBLIC_KEY DECRYPT DERIVE EVALUATE MODEXP ATTEST RESCALE")
_USES = _operations("VERIFY RESYNC SIGN DECRYPT DERIVE EVALUATE MAC WRAP UNWRAP MODEXP")
_UNNAMED = _operations("DESCRIBE RESTORE RANDOM")


class Outcome(IntEnum):
    OK = 1
    WRONG_CODE = 2
    BACKOFF = 3
    LOCKED = 4
    FORBIDDEN = 5
    NEWER_GENERATION = 6
    EXPIRED = 7
    WRONG_USAGE = 8
    WRONG_VERSION = 9
    INVALID = 10
    FAULTY = 11


class Effect(IntEnum):
    NONE = 0
    UPDATE = 1
    CREATE = 2
    DELETE = 3
    RESTORE = 4
    REFUSED = 5


class Right(IntFlag):
    VERIFY = 0x0001
    RESYNC = 0x0002
    UNLOCK = 0x0004
    ENROL = 0x0008
    DELETE = 0x0010
    GENERATE = 0x0020
    SIGN = 0x0040
    AUDIT = 0x0080
    DECRYPT = 0x0100
    DERIVE = 0x0200
    EVALUATE = 0x0400
    MAC = 0x0800
    WRAP = 0x1000
    UNWRAP = 0x2000
    MODEXP = 0x4000


ALL_RIGHTS = ~Right(0)


class Purpose(IntEnum):
    CARD_ID = 1
    MANIFEST = 2
    HIVE_KEYS = 3
    ADMISSION = 4
    WELCOME = 5
    RECEIPT = 6
    BLOB_CIPHER = 7
    BLOB_MAC = 8
    TENANT_ID = 9
    SUCCESSION = 10
    CONTEXT_REQUEST = 11
    CONTEXT_ANSWER = 12
    CHANNEL = 13
    ENVELOPE = 14
    CHECKPOINT = 15
    STATEMENT = 16
    GRANT = 17
    ROTATION = 18
    AMENDMENT = 19
    DRAFT = 20
    CUSTODIAN = 21
    COEFFICIENT = 22
    SHARE_DIGEST = 23
    SHARE_OUT = 24
    SHARE_IN = 25
    BACKUP = 26
    ATTESTATION = 27
    RESCALE = 28
    FACTOR = 29


class HostPurpose(IntEnum):
    """Labels that no card uses."""

    TRANSCRIPT = 0x80
    ACCESS = 0x81
    OBJECT_ID = 0x82
    OBJECT_LABEL = 0x83
    PIN = 0x84
    USED_CODE = 0x85
    AUDIT_CHALLENGE = 0x86
    RETIREMENT = 0x87
    CUSTODIAN_NAME = 0x88
    CUSTODIAN_ID = 0x89
    AMENDMENT_TERMS = 0x8A


class Direction(IntEnum):
    REQUEST = 1
    REPLY = 2
    SECRET_IN = 3
    SECRET_OUT = 4
    PARCEL = 5
    KEY_PART = 6


class ObjectType(IntEnum):
    HOTP = 0x01
    TOTP = 0x02
    RSA2048 = 0x10
    RSA3072 = 0x11
    RSA4096 = 0x12
    P256 = 0x13
    MODEXP1024 = 0x14
    MODEXP2048 = 0x15
    MODEXP3072 = 0x16
    MODEXP4096 = 0x17
    AES256 = 0x20
    HMAC = 0x21
    CONTEXT = 0x7F


class Flag(IntFlag):
    NONE = 0x00
    PIN = 0x01
    METERED = 0x02
    OWN_ACCOUNT = 0x04
    IMPORTED = 0x08
    LOOSE = 0x10


class Hash(IntEnum):
    SHA1 = 1
    SHA256 = 2
    SHA384 = 3
    SHA512 = 4


class Usage(IntEnum):
    SIGN = 0x01
    DECRYPT = 0x02
    DERIVE = 0x04
    OPRF = 0x08
    UPDATABLE = 0x10
    MAC = 0x20
    WRAP = 0x40
    MODEXP = 0x80


class Scheme(IntEnum):
    PKCS1 = 1
    PSS = 2
    ECDSA = 3


class Size:
    """Sizes in bytes."""

    BLOCK = 16
    TAG = 16
    NONCE = 12
    HASH = 32
    SCALAR = 32
    POINT = 65
    CARD_ID = 16
    TENANT = 16
    GENERATION = 4
    OBJECT = 12
    INSTANCE = 8
    VERSION = 4
    CLOCK = 4
    CHALLENGE = 16
    ACCOUNT = 32
    SERIAL = 4
    AMOUNT = 6
    CHAIN = 24
    PSEUDONYM = 6
