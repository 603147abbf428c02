"""An SDK given no domain falls back on its vendor's, so every response must include one."""


def domains(bridge, host=None):
    api = bridge.api.with_headers({"Host": host}) if host else bridge.api
    made = api.post("/sandboxes", json={"templateID": "base"}).json()
    path = f"/sandboxes/{made['sandboxID']}"
    [fork] = api.post(f"{path}/fork").json()
    answers = [made, fork["sandbox"], api.get(path).json(), api.post(f"{path}/connect").json()]
    return {answer["domain"] for answer in answers}


def test_with_no_flag_it_follows_from_the_request(mock_launcher, start_bridge):
    bridge = start_bridge(launcher=mock_launcher, domain=None)
    local = f"127.0.0.1:{bridge.port}"
    assert domains(bridge, local) == {f"sandbox.localhost:{bridge.port}"}
    assert domains(bridge, "api.sbx.test") == {"sbx.test"}  # An SDK with only E2B_DOMAIN.
    assert domains(bridge, "api.e2b.app") == {"sandbox.invalid"}


def test_the_bridge_may_share_e2b_domain_with_its_clients(mock_launcher, start_bridge):
    bridge = start_bridge(launcher=mock_launcher, domain=None, env={"E2B_DOMAIN": " Sbx.test\r"})
    assert domains(bridge) == {"sbx.test"}


def test_a_wildcard_certificate_names_it(mock_launcher, start_bridge, certificates):
    bridge = start_bridge(launcher=mock_launcher, domain=None, tls=certificates)
    assert domains(bridge, "192.0.2.1:8443") == {"sandbox.localhost:8443"}
