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
