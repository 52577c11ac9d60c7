import pytest

from cardhive.host.tls import ServerCertificate, local_certificate


@pytest.fixture(scope="session")
def certificate(tmp_path_factory: pytest.TempPathFactory) -> ServerCertificate:
    return local_certificate(tmp_path_factory.mktemp("tls"), ["hsm.example"])
