"""Starts the REST server, which speaks TensorFlow Serving's protocol, and the search page.

dldp serve --index=site
"""

import contextlib
import sys

from dldp_tf.cli.command import GivenFlags, run
from dldp_tf.cli.options import ModelOption
from dldp_tf.detection.loading import DetectorSettings
from dldp_tf.errors import require_extra
from dldp_tf.serving.settings import ServerSettings


def main(options: ModelOption, settings: ServerSettings, detection: DetectorSettings, given: GivenFlags) -> None:
    require_extra("serve", "fastapi", "httptools", "orjson", "prometheus_client", "uvicorn")
    from dldp_tf.serving.app import Server

    server = Server(options.model, settings, detection if given.among(DetectorSettings) else None)
    print(f"Serving at {server.url}", flush=True)
    with contextlib.suppress(KeyboardInterrupt):
        server.run()


if __name__ == "__main__":
    sys.exit(run(main))
