"""The operator's rules for outbound traffic, which envd-bridge enforces for a build."""

from dataclasses import dataclass, field

from envd_template import programs


@dataclass
class Egress:
    bridge: str = "envd-bridge"
    flags: list[str] = field(default_factory=list)
    proxy: str = ""

    def is_enabled(self) -> bool:
        return "--egress" in self.flags

    def command(self, verb: str, *arguments: str) -> list[str]:
        return [*programs.TIED_TO_US, programs.find(self.bridge), verb, *self.flags, *arguments]

    def variables(self) -> dict[str, str]:
        """Passes the proxy's URL in the environment, not a flag, since it may hold a password."""
        return {"ENVD_BRIDGE_EGRESS_PROXY": self.proxy}
