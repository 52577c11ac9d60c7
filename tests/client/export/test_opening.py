"""The recipient's files, as other programs and another hive read them."""

import io
import itertools
import json
import random
from dataclasses import replace
from types import SimpleNamespace

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, padding
from cryptography.hazmat.primitives.asymmetric.utils import Prehashed
from hypothesis import given
from hypothesis import strategies as st

from cardhive.client.admin.key_reissue import move_key
from cardhive.client.export.file import ExportReader, ExportWriter
from cardhive.client.export.key_files import unpadded
from cardhive.client.export.opening import BadExportError, open_export
from cardhive.client.export.pskc import is_writable, written_id
from cardhive.importers.findings import Hints
from cardhive.importers.plan import make_plan
from cardhive.importers.reading import read_tokens
from cardhive.importers.store import store
from cardhive.protocol import crypto
from cardhive.protocol.errors import ConflictError
from tests.support.exports import FEW_ROUNDS, PASSPHRASE, Heir, read_pskc, take_few_rounds
from tests.support.office import open_office
from tests.support.otp import NOW, STEP, code, repeated_digits
from tests.support.processes import run
from tests.support.programs import require
from tests.support.properties import seeded
from tests.support.stack import running_stack

FOB, APP = repeated_digits(19) + b"\0", repeated_digits(32)
OWNER = "Zoë <&\"'> O'Neil"
MODULUS, EXPONENT = 2**1024 - 105, 2**900 + 77
PAIRS = {"rsa": "rsa2048", "p256": "p256", "p384": "p384"}
ODD_IDS = ["../../up", "CA", "ca", ".hidden", "a/b\nc", "é" * 255, "-rf", "a_b_c"]


@pytest.fixture(scope="module")
async def left(stack, tmp_path_factory):
    """One export of every kind of thing, and its opened folder."""
    with pytest.MonkeyPatch.context() as patch:
        take_few_rounds(patch)
        async with open_office(stack, exportable=True) as office:
            client, heir = office.client, Heir(tmp_path_factory.mktemp("left"))
            await client.enrol_token("fob <1>", "hotp", secret=FOB, user=OWNER, prefix="ubhe")
            await client.enrol_token("app", secret=APP, algorithm="sha256", digits=8, drift=2)
            await client.enrol_token("lost", "hotp", disabled=True)
            await client.enrol_token("bell\a ", "hotp", user="two\nlines")
            assert await client.verify("fob <1>", code(6, FOB))
            assert await client.verify("app", code(STEP + 3, APP, "sha256", 8), at=NOW)
            for id, type in PAIRS.items():
                await client.generate_key(id, type, group="pki")
            await move_key(office.connection, office.key, "rsa", "moved")
            for id in ODD_IDS:
                await client.generate_key(id, "p256", usage="derive")
            await client.generate_key("aes", "aes256")
            await client.generate_key("hmac", "hmac")
            await client.import_exponent("power", MODULUS, EXPONENT)
            export = await heir.export(office, included=["disabled"])
            folder = heir.open(export.path)
            yield SimpleNamespace(
                office=office, heir=heir, path=export.path, folder=folder, found=heir.found
            )


def decrypted(path):
    options = ["-aes-256-cbc", "-iter", FEW_ROUNDS, "-pass", "stdin", "-in", path]
    return run(require("openssl"), "enc", "-d", *options, stdin=PASSPHRASE).stdout


async def public_key(office, id):
    pem = (await office.client.get_key(id)).public_key_pem
    return serialization.load_pem_public_key(pem.encode())


def test_python_pskc_opens_the_tokens_and_their_codes_agree_with_oathtool(left):
    path, oathtool = left.folder / "tokens.pskc", require("oathtool")
    tokens = read_pskc(path)
    fob, app = tokens["fob <1>"], tokens["app"]
    assert (fob.secret, fob.userid, fob.response_length) == (FOB, OWNER, 6)
    shown = run(oathtool, f"--counter={fob.counter}", fob.secret.hex()).stdout
    assert shown.strip() == code(7, FOB)
    assert (app.algorithm_suite, app.time_drift, app.counter) == ("HMAC-SHA256", 3, STEP + 4)
    options = [f"--digits={app.response_length}", f"--time-step-size={app.time_interval}"]
    shown = run(oathtool, "--totp=sha256", *options, f"--now=@{NOW}", app.secret.hex()).stdout
    assert shown.strip() == code(STEP, APP, "sha256", 8)


def test_text_that_xml_cannot_hold_is_named_and_makes_nobody_else_an_owner(left):
    assert read_pskc(left.folder / "tokens.pskc")["bell%07%20"].userid is None
    assert len(left.found.warnings) == 2


def test_no_two_ids_become_one_in_pskc_and_ordinary_ones_stay():
    pieces = [" ", "\a", "%", "20", "25", "07", "b"]
    ids = {"".join(it) for size in range(1, 6) for it in itertools.product(pieces, repeat=size)}
    written = set(map(written_id, ids))
    assert len(written) == len(ids)
    assert all(map(is_writable, written))
    assert [written_id(it) for it in ("50%", "ann%20lee")] == ["50%", "ann%20lee"]


async def test_every_id_gets_a_file_of_its_own_inside_the_folder(left):
    listed = {it["id"]: it for it in json.loads((left.folder / "keys.json").read_text())["keys"]}
    assert len({it["file"].lower() for it in listed.values()}) == len(listed)
    files = {left.folder / it["file"] for it in listed.values()}
    assert files == set((left.folder / "keys").iterdir())
    assert {it.stat().st_mode & 0o777 for it in files} == {0o600}
    assert (listed["rsa"]["group"], listed["ca"]["usage"]) == ("moved", "derive")
    for id in ODD_IDS:
        pem = (left.folder / listed[id]["file"]).read_bytes()
        key = serialization.load_pem_private_key(pem, PASSPHRASE.encode())
        assert key.public_key() == await public_key(left.office, id)


@pytest.mark.parametrize("id", PAIRS)
async def test_softhsm_signs_with_an_exported_key(left, id, tmp_path):
    (tmp_path / "softhsm.conf").write_text(f"directories.tokendir = {tmp_path}\n")
    (tmp_path / "digest").write_bytes(digest := bytes(range(32)))
    lines = f"""
        softhsm2-util --init-token --free --label t --pin 1234 --so-pin 5678
        softhsm2-util --import "$KEY" --file-pin "$PASS" --token t --label k --id 01 --pin 1234
        pkcs11-tool --module /usr/lib/softhsm/libsofthsm2.so --pin 1234 --sign --id 01 \\
            -m {"RSA-PKCS" if id == "rsa" else "ECDSA -f openssl"} -i digest -o signature
    """
    require("softhsm2-util"), require("pkcs11-tool")
    variables = {"KEY": str(left.folder / f"keys/{id}.pem"), "PASS": PASSPHRASE}
    run("sh", "-ec", lines, cwd=tmp_path, SOFTHSM2_CONF="softhsm.conf", **variables)
    signature, public = (tmp_path / "signature").read_bytes(), await public_key(left.office, id)
    if id == "rsa":
        assert public.recover_data_from_signature(signature, padding.PKCS1v15(), None) == digest
    else:
        public.verify(signature, digest, ec.ECDSA(Prehashed(hashes.SHA256())))


async def test_a_second_hive_goes_on_where_the_first_stopped(left, tmp_path):
    first, keys = left.office.client, left.folder / "keys"
    findings = read_tokens(left.folder / "tokens.pskc", Hints(passphrase=PASSPHRASE))
    async with running_stack(tmp_path, 1) as other, open_office(other) as office:
        second = office.client
        plan = await make_plan(office.connection, findings, with_deleted=False)
        await store(second, plan, lambda: None)
        assert (await second.get_token("lost")).disabled
        assert not await second.verify("fob <1>", code(6, FOB))
        assert await second.login(OWNER, f"ubhe{code(7, FOB)}")
        assert (await first.verify("fob <1>", code(7, FOB))).reason == "disabled"
        assert not await second.verify("app", code(STEP + 3, APP, "sha256", 8), at=NOW)
        assert await second.verify("app", code(STEP + 4, APP, "sha256", 8), at=NOW)

        for id in PAIRS:
            pem = (keys / f"{id}.pem").read_bytes()
            key = await second.import_key(id, pem, passphrase=PASSPHRASE)
            assert key.public_key_pem == (await first.get_key(id)).public_key_pem
        assert await second.sign("rsa", bytes(32)) == await first.sign("rsa", bytes(32))
        for id, usage in {"aes": "wrap", "hmac": "mac"}.items():
            await second.import_key(id, bytes.fromhex(decrypted(keys / f"{id}.enc")), usage=usage)
        assert await second.unwrap_key("aes", await first.wrap_key("aes", APP)) == APP
        assert await second.mac("hmac", b"x") == await first.mac("hmac", b"x")
    power = json.loads(decrypted(keys / "power.enc"))
    assert (int(power["modulus"], 16), int(power["exponent"], 16)) == (MODULUS, EXPONENT)


def refuses(left, tmp_path, data, match=None, **pins):
    (tmp_path / "file").write_bytes(data)
    heir = Heir(tmp_path)
    heir.key = pins.pop("key", left.heir.key)
    with pytest.raises(BadExportError, match=match):
        heir.open(tmp_path / "file", **pins)
    assert [it.name for it in tmp_path.iterdir()] == ["file"]


async def test_any_damage_shows_and_leaves_nothing(left, tmp_path):
    named = [("token", "app"), ("key", "p256")]
    data = (await left.heir.export(left.office, named=named)).path.read_bytes()
    lines, chance = data.splitlines(keepends=True), random.Random(1)
    damaged = [data[:-1], data + b"\n", data + lines[-1], data.replace(b"\n", b"\r\n")]
    damaged += [data.replace(b'"drift":3', b'"drift":4'), data.replace(b'"app"', b'"apq"')]
    damaged += [data.replace(b'"app"', rb'"\ud800"')]
    for at, line in enumerate(lines):
        before, after = b"".join(lines[:at]), b"".join(lines[at + 1 :])
        damaged += [before, before + after, before + line[:40], before + 2 * line + after]
        for _ in range(8):
            flipped = bytearray(line)
            flipped[int(chance.random() * len(line))] ^= 1 << chance.randrange(8)
            damaged.append(before + flipped + after)
    for each in damaged:
        refuses(left, tmp_path, each)


def test_it_must_be_the_expected_hives_and_tenants_and_for_this_key(left, tmp_path):
    data = left.path.read_bytes()
    refuses(left, tmp_path, data, "another hive", fingerprint=bytes(32))
    refuses(left, tmp_path, data, "another tenant", tenant=bytes(16))
    refuses(left, tmp_path, data, left.heir.recipient.fingerprint, key=crypto.new_key())
    assert left.heir.open(
        left.path, fingerprint=left.office.stack.fingerprint, tenant=left.office.id
    )


async def test_nobody_else_can_sign_other_counters_into_it(left, office, tmp_path_factory):
    forger = replace(left.office.key, key=crypto.new_key())
    for signer, cause in [(office.key, "two admins"), (forger, "admin's signature")]:
        with left.path.open("rb") as file:
            reader, writer = ExportReader(file), ExportWriter(forged := io.BytesIO())
            writer.add(reader.header(), *reader.lines())
        writer.sign(signer, 0)
        refuses(left, tmp_path_factory.mktemp("forged"), forged.getvalue(), cause)


def test_an_opened_folder_is_not_overwritten(left):
    with pytest.raises(ConflictError, match="exists already"):
        open_export(left.path, left.folder, left.heir.key, b"another")


@seeded
@given(st.binary(min_size=1, max_size=128), st.integers(0, 15))
def test_a_secret_stays_the_same_key_to_hmac(secret, zeros):
    found = unpadded(secret + bytes(zeros))
    assert found
    assert found.rstrip(b"\0") == secret.rstrip(b"\0")
