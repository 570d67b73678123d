"""What kafka-python's client says when it cannot connect, whatever the timing."""

import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from harness.kafka import make_certificate
from harness.programs import free_port
from streameval.core.errors import Unavailable
from streameval.core.kafka_config import KafkaConfig
from streameval.sources.kafka.client import TIMEOUT_SECONDS
from streameval.sources.kafka.connector import connector


def failure_at(port, **keys):
    with pytest.raises(Unavailable) as raised:
        connector(KafkaConfig(bootstrap_servers=f"127.0.0.1:{port}", **keys), False)()
    return str(raised.value)


def hang_up_then_answer_too_late(listener, context):
    with context.wrap_socket(listener.accept()[0], server_side=True) as connection:
        connection.recv(4096)
    with listener.accept()[0] as connection, suppress(OSError):
        time.sleep(TIMEOUT_SECONDS)
        with context.wrap_socket(connection, server_side=True) as secured:
            secured.recv(4096)


def test_each_client_names_its_own_cause_and_not_that_of_an_attempt_cut_short(tmp_path):
    certificate, key = make_certificate(tmp_path)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        listener.settimeout(60)
        pool.submit(hang_up_then_answer_too_late, listener, context)
        at_closed_port = pool.submit(failure_at, free_port())
        hung_up_on = failure_at(listener.getsockname()[1], security_protocol="SSL", ssl_cafile=str(certificate))
    assert hung_up_on.endswith("socket disconnected; a likely cause is security_protocol")
    assert at_closed_port.result().endswith("ECONNREFUSED")
