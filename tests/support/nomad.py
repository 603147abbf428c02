"""Real Nomad nodes, each in namespaces of its own, on a network with no way out.

Every node is a server and a client, so the cluster outlives any one of them. Nomad sees no cgroups,
and so changes none of this machine's.
"""

import contextlib
import json
import subprocess
from pathlib import Path

from support.agent import clean_environment
from support.connect import wait_until
from support.internet import ip, own_network
from support.sdks import conda_forge

NETWORK = "10.77.0"
NAMES = ("one", "two", "three")
ADDRESSES = {name: f"{NETWORK}.{11 + number}" for number, name in enumerate(NAMES)}

# The shell stays as PID 1, to reap what is orphaned.
BOOT = """
read -r _
hostname "$1"
ip link set lo up
ip address add "$2/24" dev eth0
ip link set eth0 up
umount --lazy /sys
mount -t sysfs sysfs /sys
for folder in /run /var/lib; do mount -t tmpfs tmpfs $folder; done
shift 2
"$@" &
wait
"""


def nomad_program():
    return conda_forge("nomad", "nomad=1.11.3")


def configuration(name, directory):
    clouds = "env_aws,env_gce,env_azure,env_digitalocean"
    return {
        "name": name,
        "data_dir": str(directory / "data"),
        "bind_addr": ADDRESSES[name],
        "disable_update_check": True,
        "consul": {"auto_advertise": False, "server_auto_join": False, "client_auto_join": False},
        "server": {
            "enabled": True,
            "bootstrap_expect": len(NAMES),
            "server_join": {"retry_join": list(ADDRESSES.values()), "retry_interval": "1s"},
            # By default, a node that dies with the leader is counted as alive for five minutes.
            "failover_heartbeat_ttl": "20s",
        },
        "client": {
            "enabled": True,
            "servers": list(ADDRESSES.values()),
            "network_interface": "eth0",
            "cpu_total_compute": 4000,
            "options": {"fingerprint.denylist": clouds, "driver.allowlist": "raw_exec"},
        },
        "plugin": {"raw_exec": {"config": {"enabled": True}}},
    }


class Nomad(contextlib.ExitStack):
    """The calling thread joins the nodes' network until this is closed."""

    def __init__(self, program, directory, env):
        super().__init__()
        self.program, self.directory, self.env = program, directory, env
        self.nodes = {}

    def start(self):
        self.enter_context(own_network())
        ip("link add lan up type bridge", f"address add {NETWORK}.1/24 dev lan")
        for name in NAMES:
            self._boot(name)
        wait_until(lambda: list(self.statuses().values()) == ["ready"] * len(NAMES), timeout=180)
        return self

    def _boot(self, name):
        directory = self.directory / name
        directory.mkdir()
        (directory / "nomad.json").write_text(json.dumps(configuration(name, directory)))
        namespaces = ["--net", "--mount", "--uts", "--pid", "--kill-child", "--mount-proc"]
        agent = [self.program, "agent", f"-config={directory}/nomad.json"]
        with (directory / "log").open("w") as log:
            node = self.nodes[name] = subprocess.Popen(
                ["unshare", *namespaces, "sh", "-ec", BOOT, "sh", name, ADDRESSES[name], *agent],
                env=clean_environment(self.env),
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
            )
        self.callback(node.wait)
        self.callback(node.kill)
        ours = Path("/proc/thread-self/ns/net").readlink()
        wait_until(lambda: Path(f"/proc/{node.pid}/ns/net").readlink() != ours)
        ip(f"link add {name} up master lan type veth peer name eth0 netns {node.pid}")
        with node.stdin:
            node.stdin.write(b"go\n")

    def cut_power(self, name):
        """Kills a node. Its link goes down first, so that peers see no connection close."""
        ip(f"link set {name} down")
        self.nodes[name].kill()

    def run(self, *arguments, check=True):
        env = clean_environment({"NOMAD_ADDR": f"http://{ADDRESSES['one']}:4646"})
        done = subprocess.run([self.program, *arguments], env=env, capture_output=True, text=True)
        assert done.returncode == 0 or not check, done
        return done.stdout if done.returncode == 0 else ""

    def _listed(self):
        return json.loads(
            self.run("operator", "api", "/v1/nodes", check=False).partition("\n")[0] or "[]"
        )

    def statuses(self):
        with contextlib.suppress(json.JSONDecodeError):  # With no leader, the answer is text.
            return {node["Name"]: node["Status"] for node in self._listed()}
        return {}

    def id_of(self, name):
        return next(node["ID"] for node in self._listed() if node["Name"] == name)
