"""A small CA, whose certificates are for keys in the hive."""

from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding

CA_KEY = ec.generate_private_key(ec.SECP256R1())
CA_NAME = x509.Name.from_rfc4514_string("CN=Test CA")


def issue(public_key, name="localhost", *, serial=None, ca=False):
    now = datetime.now(UTC)
    return (
        x509.CertificateBuilder(
            CA_NAME,
            x509.Name.from_rfc4514_string(f"CN={name}"),
            public_key,
            serial or x509.random_serial_number(),
            now - timedelta(hours=1),
            now + timedelta(days=1),
        )
        .add_extension(x509.BasicConstraints(ca, None), critical=True)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
        .sign(CA_KEY, hashes.SHA256())
    )


CA = issue(CA_KEY.public_key(), "Test CA", ca=True)


def pem(*certificates):
    return b"".join(it.public_bytes(Encoding.PEM) for it in certificates)


def der(certificate):
    return certificate.public_bytes(Encoding.DER)
