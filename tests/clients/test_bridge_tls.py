"""E2B's SDKs make and use sandboxes over TLS, with a private CA and the local launcher."""

import pytest

from support.lifecycles import lifecycle_command, run_lifecycle


@pytest.fixture(params=["e2b", "e2b-js"])
def command(request, tmp_path):
    return lifecycle_command(request.param, tmp_path)


def test_a_whole_life_over_tls(command, local_launcher, start_bridge, certificates):
    bridge = start_bridge(launcher=local_launcher, tls=certificates)
    trust = {"SSL_CERT_FILE": certificates.ca, "NODE_EXTRA_CA_CERTS": certificates.ca}
    run_lifecycle(command, bridge, **trust)
    assert local_launcher.sandboxes() == []


@pytest.fixture(params=[("e2b", "py"), ("e2b-js", "mjs")], ids=["python", "javascript"])
def crowd(request, tmp_path):
    sdk, suffix = request.param
    return lifecycle_command(sdk, tmp_path, f"with_e2b_crowd.{suffix}")


@pytest.mark.timeout(300)
def test_unread_downloads_and_open_streams_delay_no_other_call(
    crowd, local_launcher, start_bridge, certificates
):
    bridge = start_bridge(launcher=local_launcher, tls=certificates)
    run_lifecycle(crowd, bridge, SSL_CERT_FILE=certificates.ca, NODE_EXTRA_CA_CERTS=certificates.ca)
