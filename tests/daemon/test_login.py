"""Logging in to Apache Kafka with tokens, and what is said when a login or a topic is refused."""

import base64
import hashlib
import hmac
import json
import os
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

import pytest
from rich.console import Console

from harness.daemon import write_config
from harness.kafka import PASSWORD
from harness.programs import eventually
from streameval.config.load import load_files, parse_config
from streameval.core.errors import Failure, Unavailable
from streameval.daemon.check.run import run_check
from streameval.sources.kafka.connector import connector
from streameval.sources.kafka.sample import sample_topics
from tests.support.records import monitor_on, send_pairs, with_pairs
from tests.support.token_server import CLIENT_SECRET, TokenServer, jwt

CLIENTS = ("kafka-python", "confluent")
AWS_SECRET, AWS_SESSION = "made/up+secret", "made/up+session="


@pytest.fixture
def issuer(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with TokenServer() as server:
        yield server


@pytest.fixture
def no_aws_keys(monkeypatch):
    """Leaves the SDK nowhere to look but the environment."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "AWS_CREDENTIAL_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, os.devnull)


def over_tls(broker, **keys):
    listener = {"bootstrap_servers": broker.addresses["SASL_SSL"], "security_protocol": "SASL_SSL"}
    return listener | {"ssl_cafile": str(broker.certificate)} | keys


def with_oauth(broker, issuer, **changes):
    return over_tls(broker, sasl_mechanism="OAUTHBEARER", oauth=issuer.keys(**changes))


def with_iam(broker, region):
    return over_tls(broker, sasl_mechanism="AWS_MSK_IAM", aws_region=region)


def connecting(kafka, client):
    config = parse_config({"kafka": kafka | {"client": client}, "monitors": [{"name": "m", "task": "binary"}]})
    return connector(config.kafka, False)


def check_failure(config_file):
    loaded = load_files(config_file, for_kafka=True)
    with pytest.raises(Failure) as raised:
        run_check(loaded, loaded.valid().monitors, False, Console(quiet=True))
    return raised.value


def test_reading_outlasts_a_token_and_an_outage_of_its_server(broker, serve, issuer, tmp_path):
    """Both clients at once, since most of the time goes in waiting for tokens to expire."""
    issuer.life = 3
    send_pairs(broker, monitor := monitor_on(broker), range(10))
    daemons = []
    for client in CLIENTS:
        (folder := tmp_path / client).mkdir()
        kafka = with_oauth(broker, issuer) | {"client": client}
        daemons.append(serve("run", "-c", write_config(folder, broker, [monitor], kafka)))
    for running in daemons:
        running.when(with_pairs(10))
    first_tokens = set(issuer.issued)
    eventually(lambda: len(({*issuer.issued} - first_tokens) & {*broker.tokens_shown()}) > 1)

    issuer.answer = (503, b"", {})
    cause = f"cannot read from Kafka (the token server at 127.0.0.1:{issuer.server_port} answered HTTP 503)"
    eventually(lambda: all(cause in running.log for running in daemons))  # so the broker has ended their sessions
    assert [running.page()("kafka_up") for running in daemons] == [0, 0]
    send_pairs(broker, monitor, range(10, 20))

    issuer.life, issuer.answer = 3600, None
    for running in daemons:
        shown = running.when(with_pairs(20)).text + running.log + json.dumps(running.json("/api/v1/monitors/m"))
        assert [secret for secret in (CLIENT_SECRET, "<secret>", *issuer.issued) if secret in shown] == []


def test_run_and_check_name_a_wrong_secret(broker, daemon, issuer, tmp_path):
    kafka, monitor = with_oauth(broker, issuer, client_secret="not-this"), monitor_on(broker)
    running = daemon(monitor, kafka=kafka)
    (folder := tmp_path / "check").mkdir()
    failure = check_failure(write_config(folder, broker, [monitor], kafka | {"client": "confluent"}))
    cause = "refused the login (HTTP 401, invalid_client); check oauth.client_id and oauth.client_secret"
    running.until(lambda: cause in running.log)
    assert (failure.exit_code, cause in str(failure)) == (1, True)
    assert "not-this" not in running.log + str(failure)


def test_the_broker_gets_the_extensions_with_a_token_for_the_audience(broker, client, issuer):
    issuer.auth_method, extensions = "client_secret_post", {"logicalCluster": "lkc-1", "identityPoolId": "pool-a,b"}
    kafka = with_oauth(broker, issuer, audience="urn:kafka", extensions=extensions, auth_method="client_secret_post")
    broker.send(topic := broker.topic(), [{}])
    assert len(sample_topics(connecting(kafka, client), [topic], 1).batches) == 1
    assert (issuer.requests[0]["audience"], broker.extensions_shown(issuer.issued[0])) == ("urn:kafka", extensions)


def test_the_clients_share_one_token_and_say_when_the_broker_refuses_it(broker, issuer):
    issuer.answer = (200, {"access_token": (token := jwt(nobody=uuid.uuid4().hex))}, {})
    connects = [connecting(with_oauth(broker, issuer), client) for client in CLIENTS]
    with ThreadPoolExecutor() as pool:
        attempts = [pool.submit(sample_topics, connect, ["any"], 1) for connect in connects]
    for attempt in attempts:
        with pytest.raises(Unavailable, match="the broker refused the token") as refusal:
            attempt.result()
        assert token not in str(refusal.value)
    assert (len(issuer.requests), token in broker.tokens_shown()) == (1, True)


@pytest.mark.parametrize("allowed", ["DESCRIBE", "DESCRIBE_CONFIGS"], ids=["seen", "hidden"])
def test_a_topic_that_may_not_be_read_is_named(broker, client, allowed):
    broker.allow_only(topic := broker.topic(), allowed)
    broker.send(topic, [{}])
    connect = connecting(over_tls(broker, sasl_username="reader", sasl_password=PASSWORD), client)

    def refusal():  # a broker learns of an ACL a moment after it is made
        try:
            sample_topics(connect, [topic], 1)
        except Unavailable as error:
            return str(error)

    assert eventually(refusal).startswith(f"not authorised to read the topic {topic}; grant")


def test_run_and_check_name_a_topic_that_may_not_be_read(broker, daemon, issuer, tmp_path):
    monitor, kafka = monitor_on(broker), with_oauth(broker, issuer)
    broker.allow_only(monitor["labels"], "DESCRIBE")
    send_pairs(broker, monitor, range(10))
    running, cause = daemon(monitor, kafka=kafka), f"not authorised to read the topic {monitor['labels']};"
    failure = check_failure(tmp_path / "streameval.yaml")
    running.until(lambda: cause in running.log)
    assert (failure.exit_code, cause in str(failure)) == (1, True)


def signature_version_4(host, query, region):
    """As AWS documents it for a presigned URL, without the SDK."""
    canonical = urlencode(sorted(query.items()), quote_via=quote)
    request = "\n".join(("GET", "/", canonical, f"host:{host}\n", "host", hashlib.sha256(b"").hexdigest()))
    scope = (query["X-Amz-Date"][:8], region, "kafka-cluster", "aws4_request")
    text = ("AWS4-HMAC-SHA256", query["X-Amz-Date"], "/".join(scope), hashlib.sha256(request.encode()).hexdigest())
    key = f"AWS4{AWS_SECRET}".encode()
    for part in (*scope, "\n".join(text)):
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex()


def test_the_broker_gets_a_rightly_signed_token_for_msk(broker, client, no_aws_keys, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "MADEUP")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", AWS_SECRET)
    monkeypatch.setenv("AWS_SESSION_TOKEN", AWS_SESSION)
    broker.send(topic := broker.topic(), [{}])
    assert len(sample_topics(connecting(with_iam(broker, "eu-west-1"), client), [topic], 1).batches) == 1

    url = urlsplit(base64.urlsafe_b64decode(broker.tokens_shown()[-1] + "==").decode())
    query = dict(parse_qsl(url.query))
    signature, _ = query.pop("X-Amz-Signature"), query.pop("User-Agent")
    assert url[:3] == ("https", "kafka.eu-west-1.amazonaws.com", "/")
    assert signature == signature_version_4(url.netloc, query, "eu-west-1")
    assert query == {
        "Action": "kafka-cluster:Connect",
        "X-Amz-Algorithm": "AWS4-HMAC-SHA256",
        "X-Amz-Credential": f"MADEUP/{query['X-Amz-Date'][:8]}/eu-west-1/kafka-cluster/aws4_request",
        "X-Amz-Date": query["X-Amz-Date"],
        "X-Amz-Expires": "900",
        "X-Amz-Security-Token": AWS_SESSION,
        "X-Amz-SignedHeaders": "host",
    }


def test_missing_aws_keys_are_named(broker, client, no_aws_keys):
    with pytest.raises(Unavailable, match="found no AWS credentials"):
        connecting(with_iam(broker, "us-east-2"), client)()


def test_a_missing_extra_is_named(broker, tmp_path, no_aws_keys, monkeypatch, client):
    monkeypatch.delitem(sys.modules, "streameval.sources.kafka.msk", raising=False)
    monkeypatch.setitem(sys.modules, "botocore.auth", None)
    kafka = with_iam(broker, "eu-north-1") | {"client": client}
    failure = check_failure(write_config(tmp_path, broker, [{"predictions": "p", "labels": "l"}], kafka))
    assert (failure.exit_code, "AWS_MSK_IAM needs the extra `aws`" in str(failure)) == (2, True)
