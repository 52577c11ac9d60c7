"""Codes are defined once in Java and once in Python. This holds the two together."""

import re
from enum import Enum
from pathlib import Path

from cardhive.protocol import (
    batch,
    blob,
    channel,
    codes,
    credits,
    keys,
    manifest,
    payloads,
    tenancy,
)

ROOT = Path(__file__).parents[2]
SOURCES = {path.stem: path.read_text() for path in (ROOT / "applet").rglob("*.java")}
CONSTANT = re.compile(r"\b(?:byte|short) ([A-Z][A-Z0-9_]*) =\s+([^;]+);")
# Offsets in the card's own buffers, and labels that no card uses.
ONLY_JAVA, ONLY_PYTHON = {"Blob", "Frame"}, {"HostPurpose"}


def java(name, owner=None):
    """The value of a constant such as `Size.TAG`, whose definition may refer to others."""
    *qualifier, name = name.split(".")
    owner = qualifier[0] if qualifier else owner
    expression = re.sub(r"\((byte|short)\)", "", dict(CONSTANT.findall(SOURCES[owner]))[name])
    numbers = re.sub(r"\b[A-Z][\w.]*", lambda found: str(java(found[0], owner)), expression)
    return eval(f"({numbers})", {"__builtins__": {}})


def members(table):
    items = table.__members__ if issubclass(table, Enum) else vars(table)
    # Java has no name for the empty set of flags.
    names = [name for name in items if name.isupper() and (table, name) != (codes.Flag, "NONE")]
    return {name: int(items[name]) for name in names}


def test_java_and_python_agree_on_every_code():
    interfaces = {name for name, text in SOURCES.items() if f"interface {name} " in text}
    in_java = {
        owner: {name: java(name, owner) for name, _ in CONSTANT.findall(SOURCES[owner])}
        for owner in interfaces - ONLY_JAVA
    }
    in_python = {
        name: members(table)
        for name, table in vars(codes).items()
        if isinstance(table, type) and table.__module__ == codes.__name__
        if name not in ONLY_PYTHON
    }
    assert "Instruction" in in_python
    assert in_python == in_java


def test_java_and_python_agree_on_every_limit():
    in_python = {
        "Frame.PROTOCOL_VERSION": codes.PROTOCOL_VERSION,
        "Answers.MAX_REPLIES": batch.MAX_BATCH,
        "Answers.TAIL_SIZE": blob.TAIL_SIZE,
        "Blob.HEADER_SIZE": blob.HEADER_SIZE,
        "Manifest.MAX_CUSTODIANS": manifest.MAX_CUSTODIANS,
        "Lockout.MAX_DELAY_SECONDS": payloads.MAX_DELAY_SECONDS,
        "Purses.COUNT": credits.PURSES_PER_CARD,
        "KeyUses.MAX_RANDOM": keys.MAX_RANDOM_SIZE,
        "KeyType.COUNT": len(keys.WARM_TYPES),
        "Admin.RECORD_SIZE": tenancy.RECORD_SIZE,
    }
    assert {name: java(name) for name in in_python} == in_python
    assert java("Frame.LONG_END") - java("Frame.ARRIVAL") == channel.MAX_REQUEST_SIZE


def test_the_cap_has_the_aid_that_hosts_select():
    assert codes.APPLET_AID.hex() in (ROOT / "build.xml").read_text().lower()


def test_no_two_purposes_share_a_label():
    labels = [*codes.Purpose.__members__.values(), *codes.HostPurpose.__members__.values()]
    assert len(set(map(int, labels))) == len(labels)


def test_no_code_is_one_that_t0_reserves():
    """ISO 7816-3 reads 6x and 9x as a status, and a status of 60, 61 or 6C as an order."""
    assert [each for each in codes.Instruction if each >> 4 in (6, 9)] == []
    assert [each for each in codes.Status if each >> 8 in (0x60, 0x61, 0x6C)] == []
