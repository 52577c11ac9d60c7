"""Key files as OpenSSL writes them, and those that must be refused."""

import base64
import random
import subprocess

import pytest
from Cryptodome.IO import PEM, PKCS8
from Cryptodome.Util.asn1 import DerObjectId, DerOctetString, DerSequence
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from cardhive.client import InvalidInputError
from cardhive.client.keys.files import read_key
from cardhive.protocol.keys import Material
from tests.client.keys.openssl import new_pem, openssl
from tests.support.programs import require

PASS = ["-passout", "pass:sésame"]
FORMS = {
    "PKCS #8": ["pkey"],
    "PKCS #8, DER": ["pkcs8", "-topk8", "-nocrypt", "-outform", "DER"],
    "PKCS #8, encrypted": ["pkcs8", "-topk8", *PASS],
    "PKCS #8, scrypt, DER": ["pkcs8", "-topk8", "-scrypt", "-outform", "DER", *PASS],
    "PKCS #1 or SEC1": ["pkey", "-traditional"],
    "PKCS #1 or SEC1, DER": ["pkey", "-outform", "DER"],
    "PKCS #1 or SEC1, encrypted": ["pkey", "-traditional", "-aes256", *PASS],
    "PKCS #12": ["pkcs12", "-export", "-nocerts", *PASS],
    "PKCS #12, legacy": ["pkcs12", "-export", "-nocerts", "-legacy", *PASS],
    "PKCS #12, open": ["pkcs12", "-export", "-nocerts", "-passout", "pass:"],
    "with its text": ["pkey", "-text"],
}


def material(kind):
    return Material.of(serialization.load_pem_private_key(new_pem(kind), None))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", ["rsa2048", "p256"])
def test_every_form_gives_the_same_key(kind, form):
    data = openssl(*FORMS[form], data=new_pem(kind))
    if PASS[1] not in FORMS[form]:
        assert read_key(data, None) == material(kind)
        return
    assert read_key(data, "sésame".encode()) == material(kind)
    for passphrase, cause in [(None, "needs its passphrase"), (b"other", "passphrase is wrong")]:
        with pytest.raises(InvalidInputError, match=cause):
            read_key(data, passphrase)


def test_an_editors_copy_and_a_bundle_give_the_same_key(tmp_path):
    pem = new_pem("p256")
    (tmp_path / "key").write_bytes(pem)
    certificate = openssl("req", "-x509", "-key", "key", "-subj", "/CN=a", cwd=tmp_path)
    parameters = openssl("ecparam", "-name", "prime256v1")
    for copy in [
        pem.replace(b"\n", b"\r\n"),
        pem.replace(b"\n", b" \n  ").rstrip(),
        pem.decode().encode("utf-8-sig"),
        pem.decode().encode("utf-16"),
        b"Bag Attributes: \xe9\n" + pem,
        certificate + pem + certificate,
        parameters + openssl("pkey", "-traditional", data=pem),
    ]:
        assert read_key(copy, None) == material("p256")


def labelled(label, der):
    return b"-----BEGIN %s-----\n%s-----END %s-----\n" % (label, base64.encodebytes(der), label)


@pytest.mark.parametrize("stored", [b"\7" * 31, b"\7" * 30, b"\0" + b"\x87" * 32])
def test_a_scalar_may_be_stored_as_a_number(stored):
    key = ec.derive_private_key(int.from_bytes(stored), ec.SECP256R1())
    traditional = serialization.PrivateFormat.TraditionalOpenSSL
    whole = key.private_bytes(serialization.Encoding.DER, traditional, serialization.NoEncryption())
    fields = DerSequence().decode(whole)
    fields[1] = DerOctetString(stored).encode()
    sec1 = fields.encode()
    curve = {"key_oid": "1.2.840.10045.2.1", "key_params": DerObjectId("1.2.840.10045.3.1.7")}
    for data, passphrase in [
        (sec1, None),
        (labelled(b"EC PRIVATE KEY", sec1), None),
        (labelled(b"PRIVATE KEY", PKCS8.wrap(sec1, **curve)), None),
        (PEM.encode(sec1, "EC PRIVATE KEY", b"open").encode(), b"open"),
        (PKCS8.wrap(sec1, passphrase=b"open", **curve), b"open"),
    ]:
        by_openssl = openssl("pkey", "-passin", "pass:open", "-in", "/dev/stdin", data=data)
        assert read_key(data, passphrase) == read_key(by_openssl, None) == Material.of(key)
    fields[1] = DerOctetString(stored[:-1]).encode()
    with pytest.raises(InvalidInputError, match="damaged"):
        read_key(fields.encode(), None)


@pytest.mark.parametrize("label", [b"EC PRIVATE KEY", b"RSA PRIVATE KEY", b"PRIVATE KEY"])
@pytest.mark.parametrize("form", ["PKCS #8, DER", "PKCS #1 or SEC1, DER"])
@pytest.mark.parametrize("kind", ["rsa2048", "p256"])
def test_the_label_need_not_fit_the_content(kind, form, label):
    der = openssl(*FORMS[form], data=new_pem(kind))
    assert read_key(labelled(label, der), None) == material(kind)


@pytest.mark.parametrize("cipher", [None, "aes256-ctr", "aes256-gcm@openssh.com"])
@pytest.mark.parametrize("kind", ["rsa2048", "p256"])
def test_ssh_keygens_own_format(kind, cipher, tmp_path):
    (file := tmp_path / "key").write_bytes(new_pem(kind))
    file.chmod(0o600)
    locking = ["-N", "open sesame", "-a", "1", "-Z", cipher] if cipher else ["-N", ""]
    subprocess.run([require("ssh-keygen"), "-q", "-p", "-f", file, *locking], check=True)
    data = file.read_bytes()
    assert b"OPENSSH" in data
    right = b"open sesame" if cipher else None
    assert read_key(data.replace(b"\n", b"\r\n"), right) == material(kind)
    wrong = [(None, "needs its passphrase"), (b"other", "passphrase is wrong")]
    for passphrase, cause in wrong if cipher else [(b"other", "no passphrase")]:
        with pytest.raises(InvalidInputError, match=cause):
            read_key(data, passphrase)


@pytest.mark.parametrize("joint", [b" ", b"", b"\\n"])
def test_lost_line_breaks_are_named(joint):
    with pytest.raises(InvalidInputError, match="lost its line breaks"):
        read_key(new_pem("p256").replace(b"\n", joint), None)


@pytest.mark.parametrize("form", ["PKCS #8", "PKCS #1 or SEC1, DER", "PKCS #12, open"])
@pytest.mark.parametrize("kind", ["rsa2048", "p256"])
def test_a_damaged_file_never_gives_another_key(kind, form):
    chance, data = random.Random(1), openssl(*FORMS[form], data=new_pem(kind))
    refused = 0
    for _ in range(12):
        at = chance.randrange(len(data))
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :]):
            try:
                assert read_key(damaged, None) == material(kind)
            except InvalidInputError:
                refused += 1
    assert refused > 12


async def test_a_wrong_key_is_named_and_leaves_nothing(stack, tenant, client):
    for key, options, cause in [
        (new_pem("rsa1024"), {}, "not 1024"),
        (new_pem("p521"), {}, "not secp521r1"),
        (openssl("genpkey", "-algorithm", "ed25519"), {}, "cards have no Ed25519"),
        (new_pem("rsa2048", rsa_keygen_pubexp=2**32 + 1), {}, "public exponent"),
        (new_pem("p256"), {"usage": "decrypt"}, "sign, derive, oprf"),
        (new_pem("rsa2048"), {"usage": "derive"}, "sign, decrypt"),
        (new_pem("p256"), {"usage": "wrap"}, "bare bytes"),
        (new_pem("p256"), {"passphrase": "x"}, "no passphrase"),
        (new_pem("p256") + new_pem("rsa2048"), {}, "one whole private key, not 2"),
        (openssl("pkey", "-pubout", data=new_pem("p256")), {}, "not 0"),
        (b"", {}, "no private key"),
        (bytes(70_000), {}, "at most"),
        (bytes(16), {"usage": "wrap"}, "32 bytes"),
        (bytes(65), {"usage": "mac"}, "16 to 64"),
    ]:
        with pytest.raises(InvalidInputError, match=cause):
            await client.import_key("k", key, **options)
    with pytest.raises(InvalidInputError, match="is: wrap"):
        await client.generate_key("k", "aes256", usage="sign")
    assert (await client.list_keys()).items == []
    assert await stack.controller.objects.store.page(tenant.id, b"", 1) == []


@pytest.mark.parametrize("form", ["PKCS #8", "PKCS #8, encrypted", "PKCS #1 or SEC1, DER"])
def test_an_rsa_key_of_three_primes_is_not_called_damaged(form):
    pem = openssl("genpkey", "-algorithm", "RSA", "-pkeyopt", "rsa_keygen_primes:3", data=b"")
    passphrase = "sésame".encode() if PASS[1] in FORMS[form] else None
    with pytest.raises(InvalidInputError, match="two primes"):
        read_key(openssl(*FORMS[form], data=pem), passphrase)
