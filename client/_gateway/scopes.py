"""What each route demands of a bearer token."""

import re
from typing import Literal

Scope = Literal[
    "verify", "read", "helpdesk", "recovery", "enrol", "use-keys", "manage-keys", "metrics", "all"
]

# The first that matches a request's method and raw path counts, and all its scopes are needed.
_RULES: list[tuple[str, set[Scope]]] = [
    (r"POST /v1/(tokens/[^/]+/verify|logins)", {"verify"}),
    (r"POST /v1/tokens/[^/]+/(resync|unlock|disable|enable)", {"helpdesk"}),
    (r"POST /v1/tokens|DELETE /v1/tokens/[^/]+", {"enrol"}),
    (r"GET /v1/((tokens|keys|kms)(/[^/]+)?|users/[^/]+/recovery-codes|credits)", {"read"}),
    (r"POST /v1/keys/[^/]+/attest", {"read"}),
    (r"(POST|PUT|DELETE) /v1/users/[^/]+/recovery-codes", {"recovery"}),
    (
        r"POST /v1/(keys|kms)/[^/]+/(sign|decrypt|derive|evaluate|mac|wrap|unwrap|modexp)",
        {"use-keys"},
    ),
    (r"(GET|POST) /v1/(batch|modexp|modexp/many|random)", {"use-keys"}),
    (r"POST /v1/(keys|kms)|DELETE /v1/(keys|kms)/[^/]+", {"manage-keys"}),
    (r"\w+ /v1/(keys|kms|modexp|random)(/.*)?", {"use-keys", "manage-keys"}),
    (r"GET /metrics", {"metrics"}),
]
_COMPILED = [(re.compile(pattern), frozenset(scopes)) for pattern, scopes in _RULES]
_FOR_THE_REST = frozenset[Scope]({"all"})


def scopes_for(method: str, path: str) -> frozenset[Scope]:
    """A route that no rule names is closed to every token but those with `all`."""
    request = f"{method} {path}"
    return next((scopes for rule, scopes in _COMPILED if rule.fullmatch(request)), _FOR_THE_REST)
