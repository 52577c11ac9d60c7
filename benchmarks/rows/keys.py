"""Each operation on a key, on one card, and RSA-2048 signatures on the whole array."""

from collections.abc import Awaitable, Callable
from functools import partial

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from benchmarks.bench import Bench
from benchmarks.card import median, one_card
from benchmarks.load import Loop
from benchmarks.plan import REFERENCE
from benchmarks.report import Report
from benchmarks.tenants import Tenant
from cardhive.protocol import crypto

_SIGNATURE_MS = 175
_EVALUATION_MS = 130
_SHARE_OF_IDEAL = 0.95
_HOST_WORK_PER_SIGNATURE = 2
_EVALUATION = "OPRF evaluation"
_OAEP = padding.OAEP(padding.MGF1(hashes.SHA256()), hashes.SHA256(), None)

_Cases = dict[str, Callable[[], Awaitable[object]]]


async def _rsa_cases(tenant: Tenant, bits: int) -> _Cases:
    key, name, digest = rsa.generate_private_key(65537, bits), f"RSA-{bits}", bytes(32)
    await tenant.import_key(f"sign {bits}", key)
    await tenant.import_key(f"decrypt {bits}", key, usage="decrypt")
    ciphertext = key.public_key().encrypt(digest, _OAEP)
    return {
        f"{name}, PKCS #1": partial(tenant.sign, f"sign {bits}", digest),
        f"{name}, PSS": partial(tenant.sign, f"sign {bits}", digest, scheme="pss"),
        f"{name}, OAEP": partial(tenant.decrypt, f"decrypt {bits}", ciphertext),
    }


async def _other_cases(tenant: Tenant) -> _Cases:
    point = crypto.point_of(crypto.new_key())
    for usage in ("sign", "derive", "oprf"):
        await tenant.generate_key(usage, "p256", usage=usage)
    await tenant.generate_key("mac", "hmac")
    await tenant.generate_key("wrap", "aes256")
    await tenant.import_exponent("exponent", 2**2048 - 1557, 2**2047 + 1)
    return {
        "ECDSA": partial(tenant.sign, "sign", bytes(32)),
        "ECDH": partial(tenant.derive, "derive", point),
        _EVALUATION: partial(tenant.evaluate, "oprf", point),
        "Modexp, 2,048 bits": partial(tenant.modexp_stored, "exponent", [2]),
        "HMAC-SHA-256 of 32 bytes": partial(tenant.mac, "mac", bytes(32)),
        "Key wrap of 32 bytes": partial(tenant.wrap_key, "wrap", bytes(32)),
        "32 random bytes": partial(tenant.random, 32),
    }


async def _on_one_card(bench: Bench, report: Report) -> None:
    table = report.table("keys", REFERENCE.upper(), "Warm key", "Cold key")
    async with one_card(bench.folder(), REFERENCE) as (appliance, tenants):
        tenant, cases = await tenants.add(), _Cases()
        for bits in (2048, 3072, 4096):
            cases |= await _rsa_cases(tenant, bits)
        await tenant.generate_key("rival", "p256")
        evict = partial(tenant.sign, "rival", bytes(32))
        for name, action in (cases | await _other_cases(tenant)).items():
            warm = 1000 * (await median(appliance.farm, action)).seconds
            cold = 1000 * (await median(appliance.farm, action, before=evict)).seconds
            table.add(name, f"{warm:,.1f} ms", f"{cold:,.1f} ms")
            if name == _EVALUATION:
                report.at_most(
                    "One warm OPRF evaluation, J3R180", warm, _EVALUATION_MS, "{:.1f} ms"
                )


async def run(bench: Bench, report: Report) -> None:
    await _on_one_card(bench, report)
    seconds, cards = (await bench.card()).rsa_signature.seconds, bench.plan.cards
    report.at_most(
        "One warm RSA-2048 signature, J3R180", 1000 * seconds, _SIGNATURE_MS, "{:.1f} ms"
    )

    hive = await bench.hive()
    tenant = await hive.tenants.add()
    await tenant.new_key()
    loop, ideal = Loop(tenant.sign_any, 2 * cards), cards / seconds
    window = await bench.window(3, 10, _HOST_WORK_PER_SIGNATURE * ideal)
    await hive.measure(bench.array(), window, loop)
    table = report.table("signing", "One RSA-2048 key", "Per second", "Ideal", "Speed")
    table.add(f"{cards} cards", f"{loop.rate:,.1f}", f"{ideal:,.1f}", f"{window.speed:g}")
    name = f"Signatures on {cards} cards, of {cards} times one card's"
    report.at_least(name, loop.rate / ideal, _SHARE_OF_IDEAL, "{:.1%}")
