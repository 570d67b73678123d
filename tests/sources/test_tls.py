"""The `ssl_` options of kafka-python."""

import ssl
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from streameval.core.errors import ConfigError, Unavailable
from streameval.core.kafka_config import KafkaConfig
from streameval.sources.kafka.connector import connector
from streameval.sources.kafka.kafka_python import consumer_settings


def revocation_list(broker, path, revoked_serial):
    issuer, now = x509.load_pem_x509_certificate(broker.certificate.read_bytes()).subject, datetime.now(UTC)
    revoked = x509.RevokedCertificateBuilder(revoked_serial, now - timedelta(hours=1)).build()
    unsigned = x509.CertificateRevocationListBuilder(issuer, now - timedelta(hours=1), now + timedelta(days=1))
    key = serialization.load_pem_private_key(broker.key.read_bytes(), None)
    signed = unsigned.add_revoked_certificate(revoked).sign(key, hashes.SHA256())
    path.write_bytes(signed.public_bytes(serialization.Encoding.PEM))
    return str(path)


def topics_seen(broker, listener, **options):
    options |= {"ssl_cafile": str(broker.certificate)}
    config = KafkaConfig(bootstrap_servers=broker.addresses[listener], security_protocol="SSL", options=options)
    with closing(connector(config, False)()) as connected:
        return len(connected.topics([broker.topic()]))


def test_a_broker_is_refused_only_if_its_certificate_is_revoked(broker, tmp_path):
    serial = x509.load_pem_x509_certificate(broker.own_certificate.read_bytes()).serial_number
    assert topics_seen(broker, "SSL", ssl_crlfile=revocation_list(broker, tmp_path / "other", serial - 1)) == 1
    revoking = revocation_list(broker, tmp_path / "own", serial)
    with pytest.raises(Unavailable, match="certificate revoked"):
        topics_seen(broker, "SSL", ssl_crlfile=revoking)


def test_a_clients_certificate_may_be_among_the_options(broker):
    assert topics_seen(broker, "MUTUAL", ssl_certfile=str(broker.certificate), ssl_keyfile=str(broker.key)) == 1


@pytest.mark.parametrize(("protocol", "options"), [("SSL", {}), ("PLAINTEXT", {"security_protocol": "SASL_SSL"})])
def test_only_the_chosen_ciphers_are_offered(protocol, options):
    chosen = "ECDHE-RSA-AES256-GCM-SHA384"
    settings = consumer_settings(KafkaConfig(security_protocol=protocol, options=options | {"ssl_ciphers": chosen}))
    context = settings["ssl_context"]
    assert [one["name"] for one in context.get_ciphers() if one["protocol"] != "TLSv1.3"] == [chosen]
    assert (context.verify_mode, context.check_hostname) == (ssl.CERT_REQUIRED, True)


@pytest.mark.parametrize(
    ("protocol", "options", "words"),
    [
        ("SSL", {"ssl_ciphers": "no such"}, "ssl_ciphers: expected OpenSSL's names"),
        ("SSL", {"ssl_crlfile": __file__}, "ssl_crlfile: cannot load"),
        ("PLAINTEXT", {"ssl_crlfile": "any"}, "no effect until security_protocol"),
    ],
)
def test_an_option_that_cannot_be_obeyed_is_refused(protocol, options, words):
    with pytest.raises(ConfigError, match=words):
        consumer_settings(KafkaConfig(security_protocol=protocol, options=options))
