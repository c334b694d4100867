"""A chat server's URL, which may hold secrets and which tells one server's replies from another's."""

import base64
import re
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, quote, quote_plus, unquote, urlsplit

from framegauge.errors import FramegaugeError

OPENAI = "https://api.openai.com/v1"

_URL = re.compile(r"https?://([^/@\s]*@)?([\w.-]+|\[[0-9a-fA-F:]+\])(:[0-9]{1,5})?([/?][!-~]*)?")
_CREDENTIAL = re.compile(r"key|token|secret|passw|auth|sig|code", re.IGNORECASE)
# A shorter text, such as the placeholder key EMPTY, could be part of an honest reply.
SHORTEST_SECRET = 8
HIDDEN = "[key]"


@dataclass(frozen=True)
class Address:
    """The URL of an OpenAI-compatible server, as the user gave it."""

    url: str = field(repr=False)

    @classmethod
    def parse(cls, url: str) -> "Address":
        """Check a URL's form. The error does not quote it, since it may hold a key."""
        if not _URL.fullmatch(url := url.strip().rstrip("/")):
            raise FramegaugeError("The server's URL must be like http://localhost:8000/v1.")
        return cls(url)

    @property
    def base(self) -> str:
        """The URL without its query, to which the client adds the path of each request."""
        return self.url.partition("?")[0].rstrip("/").removesuffix("/chat/completions")

    @property
    def query(self) -> dict[str, str]:
        """The parameters that follow each request's path, as Azure's `api-version` does."""
        return dict(parse_qsl(self.url.partition("?")[2]))

    @property
    def identity(self) -> list[object]:
        """The parts that decide which server answers. A new password or key leaves them as they are."""
        parts = urlsplit(self.base)
        query = {name: value for name, value in self.query.items() if not _CREDENTIAL.search(name)}
        return [parts.netloc.rpartition("@")[2].lower(), parts.path, query]

    def hide_secrets(self, text: str, is_error: bool) -> str:
        """Replace what may be secret in this URL wherever a server's text repeats it.

        A reply loses only long values, since a short one could be part of the answer. An error message also loses the
        short ones, and the long parts of the URL's path.
        """
        parts = urlsplit(self.url)
        user, password = unquote(parts.username or ""), unquote(parts.password or "")
        secrets = [user, password, *self.query.values(), *parts.query.split("&")]
        if user or password:
            secrets.append(base64.b64encode(f"{user}:{password}".encode()).decode())
        if is_error:
            secrets += [part for part in urlsplit(self.base).path.split("/") if len(part) >= SHORTEST_SECRET]
        spellings = {spell(secret) for secret in secrets for spell in (str, quote, quote_plus, unquote)}
        for spelling in sorted(filter(None, spellings), key=len, reverse=True):
            if len(spelling) >= SHORTEST_SECRET:
                text = text.replace(spelling, HIDDEN)
            elif is_error:
                text = re.sub(rf"(?<![^\W_]){re.escape(spelling)}(?![^\W_])", HIDDEN, text)
        return text
