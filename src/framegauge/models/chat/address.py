"""A chat server's URL, which may hold secrets and which tells one server's replies from another's."""

import base64
import ipaddress
import re
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, quote, quote_plus, unquote, urlsplit

from framegauge.errors import FramegaugeError

OPENAI = "https://api.openai.com/v1"

_URL = re.compile(r"https?://([^/@\s]*@)?([\w.-]+|\[[0-9a-fA-F:]+\])(:[0-9]{1,5})?([/?][!-~]*)?")
_CREDENTIAL = re.compile(r"key|token|secret|passw|auth|sig|code", re.IGNORECASE)
# A shorter text, such as the placeholder key EMPTY, could be a genuine part of a reply.
SHORTEST_SECRET = 8
HIDDEN = "[key]"


@dataclass(frozen=True)
class Address:
    """The URL of an OpenAI-compatible server, as the user gave it."""

    url: str = field(repr=False)

    @classmethod
    def parse(cls, url: str) -> "Address":
        """Return the address, or raise an error if the URL is malformed. The error omits it, as it may hold a key."""
        if not _URL.fullmatch(url := url.strip().rstrip("/")):
            raise FramegaugeError("The server's URL must be like http://localhost:8000/v1.")
        return cls(url)

    @property
    def base(self) -> str:
        """The URL without its query, to which the client adds the path of each request."""
        return self.url.partition("?")[0].rstrip("/").removesuffix("/chat/completions")

    @property
    def remote_host(self) -> str | None:
        """The server's host, or None if that is this machine."""
        host = urlsplit(self.base).hostname or ""
        try:
            return None if ipaddress.ip_address(host).is_loopback or host == "0.0.0.0" else host
        except ValueError:
            return None if host == "localhost" else host

    @property
    def query(self) -> dict[str, str]:
        """The query parameters that follow each request's path, such as Azure's `api-version`."""
        return dict(parse_qsl(self.url.partition("?")[2]))

    @property
    def identity(self) -> list[object]:
        """The parts of the URL that decide which server answers. A new password or key does not change them."""
        parts = urlsplit(self.base)
        query = {name: value for name, value in self.query.items() if not _CREDENTIAL.search(name)}
        return [parts.netloc.rpartition("@")[2].lower(), parts.path, query]

    def hide_secrets(self, text: str, is_error: bool) -> str:
        """Return a server's text, with anything from this URL that may be secret replaced by a placeholder.

        In a reply only long values are replaced, since a short one could be part of the answer. In an error message
        (`is_error`) the short ones are replaced too, and so are the long parts of the URL's path.
        """
        parts = urlsplit(self.url)
        user, password = unquote(parts.username or ""), unquote(parts.password or "")
        secrets = [user, password, *self.query.values(), *parts.query.split("&")]
        if user or password:
            secrets.append(base64.b64encode(f"{user}:{password}".encode()).decode())
        if is_error:
            secrets += [part for part in urlsplit(self.base).path.split("/") if len(part) >= SHORTEST_SECRET]
        variants = {transform(secret) for secret in secrets for transform in (str, quote, quote_plus, unquote)}
        for variant in sorted(filter(None, variants), key=len, reverse=True):
            if len(variant) >= SHORTEST_SECRET:
                text = text.replace(variant, HIDDEN)
            elif is_error:
                text = re.sub(rf"(?<![^\W_]){re.escape(variant)}(?![^\W_])", HIDDEN, text)
        return text
