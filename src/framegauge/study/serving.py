"""Running a study's server."""

import logging
import socket
from collections.abc import Callable

from framegauge.errors import FramegaugeError, listed, require_count
from framegauge.files import StrPath, as_path
from framegauge.study.ballot_box import BallotBox
from framegauge.study.plan import VIDEO_FOLDER, link_secret, read_plan

log = logging.getLogger(__name__)

LOOPBACK, DEFAULT_PORT = "127.0.0.1", 8765
_ALL_ADDRESSES = ("0.0.0.0", "::")


def serve(
    folder: StrPath, host: str = LOOPBACK, port: int = DEFAULT_PORT, on_ready: Callable[[str], None] = print
) -> None:
    """Serve a study to its raters, until the process is interrupted. Every vote is on disk before it is confirmed.

    Args:
        folder: The folder that `create` wrote.
        host: The address to listen on. By default, only this machine can connect. "0.0.0.0" lets in the whole network.
        port: The port to listen on, or 0 for any that is free.
        on_ready: This is called with the link to send out, once the server accepts connections.
    """
    import uvicorn

    from framegauge.study.server import make_app

    folder = as_path("folder", folder)
    require_count("The port", port, 0, 65535)
    plan = read_plan(folder)
    if missing := [name for name in plan.copies if not (folder / VIDEO_FOLDER / name).is_file()]:
        raise FramegaugeError(f"{folder / VIDEO_FOLDER} lacks {listed(missing, 3)}. Copy the study's whole folder.")
    if not host.strip():
        raise FramegaugeError('The host is empty. To listen on every address, give `host="0.0.0.0"`.')
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise FramegaugeError(
            f"Cannot listen on {host}, port {port} ({error.strerror}). Try another `port=`."
        ) from error
    with listener, BallotBox(folder, plan) as box:
        secret = link_secret(folder)
        name = socket.gethostname() if host in _ALL_ADDRESSES else f"[{host}]" if ":" in host else host
        log.info("%d of %d sheets are done.", box.sheets_done(), len(plan.sheets))
        on_ready(f"http://{name}:{listener.getsockname()[1]}/{secret}/")
        # An access log would hold the raters' addresses and the secret.
        config = uvicorn.Config(
            make_app(folder, plan, box, secret),
            access_log=False,
            log_level="error",
            server_header=False,
            lifespan="off",
            ws="none",
            timeout_graceful_shutdown=2,
        )
        uvicorn.Server(config).run([listener])
