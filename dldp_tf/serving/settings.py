"""Where the server listens, and what it accepts."""

import ipaddress
import os
from dataclasses import dataclass
from pathlib import Path

from dldp_tf.errors import InputError
from dldp_tf.settings import Settings, setting

TOKEN_VARIABLE = "DLDP_TOKEN"
_SHORTEST_TOKEN = 16


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


@dataclass(frozen=True)
class ServerSettings(Settings):
    index: Path | None = setting(None, help="The index to search. Without one, the server only embeds.")
    host: str = setting("127.0.0.1", help="The address to listen on. Any but a loopback address needs a token.")
    port: int = setting(8501, minimum=0, maximum=65535, help="The port to listen on; 0 takes a free one.")
    token_file: Path | None = setting(
        None, help=f"A file with the token that clients must send. Default: the variable {TOKEN_VARIABLE}, if set."
    )
    allow_changes: bool = setting(False, help="Let clients merge, split and erase people. Otherwise it only reads.")
    max_body_mb: int = setting(16, minimum=1, help="The largest request, in mebibytes.")
    max_pixels: int = setting(50_000_000, minimum=1, help="The most pixels in all of a request's pictures together.")
    max_batch: int = setting(256, minimum=1, help="The most pictures in a request.")
    max_requests: int = setting(64, minimum=1, help="The most requests in progress; one more gets status 503.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.allow_changes and not self.index:
            raise InputError("--allow_changes does not apply: there is no --index to change. Leave it out.")
        if self.allow_changes and self.index and self.index.exists() and not os.access(self.index, os.W_OK):
            raise InputError(f"--allow_changes cannot be obeyed: you may not write to {self.index}.")

    def token(self) -> bytes | None:
        """Never a flag, which other users of the machine could read."""
        token = self.token_file.read_bytes() if self.token_file else os.fsencode(os.environ.get(TOKEN_VARIABLE, ""))
        token = token.strip()
        if not token and not self.token_file:
            if is_loopback(self.host):
                return None
            raise InputError(
                f'host is "{self.host}", which other machines can reach, so a token is required: '
                f"give --token_file or set {TOKEN_VARIABLE}."
            )
        if len(token) < _SHORTEST_TOKEN or not all(32 < byte < 127 for byte in token):
            raise InputError(
                f"{self.token_file or TOKEN_VARIABLE}: expected a token of at least {_SHORTEST_TOKEN} ASCII characters "
                "without spaces. `openssl rand -hex 24` makes one."
            )
        return token
