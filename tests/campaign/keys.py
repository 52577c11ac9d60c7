"""Services with one key each. They check every result with the `cryptography` package."""

import base64
import hashlib
import hmac

from cryptography.hazmat.primitives import hashes, keywrap, serialization
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa

_SHA256 = hashes.SHA256()
_P256 = ec.SECP256R1()
_UNCOMPRESSED = serialization.Encoding.X962, serialization.PublicFormat.UncompressedPoint


def _encoded(fields):
    return {
        name: base64.b64encode(it).decode() if isinstance(it, bytes) else it
        for name, it in fields.items()
    }


def _pem(key):
    form = serialization.PrivateFormat.PKCS8
    return key.private_bytes(
        serialization.Encoding.PEM, form, serialization.NoEncryption()
    ).decode()


class KeyUser:
    def __init__(self, desk, chance, name):
        self._desk, self._chance, self.name = desk, chance, name

    def actions(self):
        return {self.use: 30, self.replace: 1}

    async def create(self):
        key = await self._desk.create("keys", _encoded({"id": self.name} | self._settings()))
        if pem := key.get("public_key_pem"):
            self._public = serialization.load_pem_public_key(pem.encode())

    async def replace(self):
        await self._desk.delete("keys", self.name)
        await self.create()

    async def _call(self, operation, result, /, **body):
        reply = await self._desk.use(operation, f"/v1/keys/{self.name}/{operation}", _encoded(body))
        return base64.b64decode(reply[result])

    async def _sign(self, scheme):
        message = self._chance.randbytes(16)
        digest = hashlib.sha256(message).digest()
        signature = await self._call(
            "sign", "signature", scheme=scheme, hash="sha256", digest=digest
        )
        return signature, message


class RsaSigner(KeyUser):
    def _settings(self):
        return {"type": "rsa2048", "usage": "sign"}

    async def use(self):
        schemes = {"pkcs1": padding.PKCS1v15(), "pss": padding.PSS(padding.MGF1(_SHA256), 32)}
        scheme = self._chance.choice(list(schemes))
        self._public.verify(*await self._sign(scheme), schemes[scheme], _SHA256)


class EcdsaSigner(KeyUser):
    def actions(self):
        return super().actions() | {self.attest: 2, self.draw: 2}

    def _settings(self):
        return {"type": "p256", "usage": "sign"}

    async def use(self):
        self._public.verify(*await self._sign("ecdsa"), ec.ECDSA(_SHA256))

    async def attest(self):
        (await self._desk.ask("attest", "POST", f"/v1/keys/{self.name}/attest", {})).expect(200)

    async def draw(self):
        drawn = (await self._desk.ask("random", "POST", "/v1/random", {"count": 32})).expect(200)
        assert [len(base64.b64decode(it)) for it in drawn.values()] == [32]


class Decrypter(KeyUser):
    _KEY = rsa.generate_private_key(65537, 2048)

    def _settings(self):
        return {"private_key_pem": _pem(self._KEY), "usage": "decrypt"}

    async def use(self):
        secret = self._chance.randbytes(32)
        sealed = self._public.encrypt(secret, padding.OAEP(padding.MGF1(_SHA256), _SHA256, None))
        options = {"scheme": "oaep", "hash": "sha256", "ciphertext": sealed}
        assert await self._call("decrypt", "plaintext", **options) == secret


class Deriver(KeyUser):
    def _settings(self):
        return {"private_key_pem": _pem(ec.generate_private_key(_P256)), "usage": "derive"}

    async def use(self):
        peer = ec.generate_private_key(_P256)
        point = peer.public_key().public_bytes(*_UNCOMPRESSED)
        shared = await self._call("derive", "secret", peer=point)
        assert shared == peer.exchange(ec.ECDH(), self._public)


class Authenticator(KeyUser):
    def _settings(self):
        self._secret = self._chance.randbytes(32)
        return {"secret": self._secret, "usage": "mac"}

    async def use(self):
        data = self._chance.randbytes(self._chance.randrange(200))
        mac = await self._call("mac", "mac", hash="sha256", data=data)
        assert mac == hmac.digest(self._secret, data, "sha256")


class Wrapper(Authenticator):
    def _settings(self):
        return super()._settings() | {"usage": "wrap"}

    async def use(self):
        key = self._chance.randbytes(32)
        wrapped = await self._call("wrap", "wrapped", key=key)
        assert wrapped == keywrap.aes_key_wrap(self._secret, key)
        assert await self._call("unwrap", "key", wrapped=wrapped) == key


class Exponentiator(KeyUser):
    def _settings(self):
        self._modulus = self._chance.getrandbits(1024) | 1 << 1023 | 1
        self._exponent = self._chance.getrandbits(256) | 1
        self._power = {"modulus_hex": f"{self._modulus:x}", "exponent_hex": f"{self._exponent:x}"}
        return self._power | {"usage": "modexp"}

    async def use(self):
        base = self._chance.getrandbits(1000)
        stored, loose = (f"/v1/keys/{self.name}/modexp", {}), ("/v1/modexp", self._power)
        path, body = self._chance.choice([stored, loose])
        reply = await self._desk.use("modexp", path, body | {"bases_hex": [f"{base:x}"]})
        assert int(*reply["results_hex"], 16) == pow(base, self._exponent, self._modulus)


class OprfArchivist(KeyUser):
    """The data key that it made at the start must come back for as long as its key lives."""

    def _settings(self):
        return {"type": "p256", "usage": "oprf"}

    async def create(self):
        await super().create()
        self._receipt = {"object_id": self._chance.randbytes(8).hex()}
        made = await self._desk.use("kms wrap", f"/v1/kms/{self.name}/wrap", self._receipt)
        self._data_key = made["key"]

    async def use(self):
        found = await self._desk.use("kms unwrap", f"/v1/kms/{self.name}/unwrap", self._receipt)
        assert found["key"] == self._data_key


class UpdatableArchivist(OprfArchivist):
    def _settings(self):
        return {"type": "p256", "usage": "updatable"}

    async def create(self):
        await KeyUser.create(self)
        # No card takes part in this, so it costs nothing.
        made = (await self._desk.ask("kms wrap", "POST", f"/v1/kms/{self.name}/wrap", {})).expect(
            200
        )
        self._data_key, self._receipt = made["key"], {"wrapped": made["wrapped"]}


KEY_USERS = [
    RsaSigner,
    EcdsaSigner,
    Decrypter,
    Deriver,
    Authenticator,
    Wrapper,
    Exponentiator,
    OprfArchivist,
    UpdatableArchivist,
]
