from urllib.parse import quote

import pytest

from tests.gateway.caller import ACCEPTED, CODES, path_of

ODD_IDS = [
    *["a", "A", "a ", " ", "a b", "a+b"],
    *["/", "a/b", "a//b", "a/verify", "a\\b"],
    *[".", "..", "../keys", "../../healthz", "a.json"],
    *["%", "50%", "a%2Fb", "%252F", "a?b=c&d#e", "{id}"],
    *["caf\xe9", "cafe\N{COMBINING ACUTE ACCENT}", "用户", "\N{RIGHT-TO-LEFT OVERRIDE}a"],
    *["a\0b", "a\0c", "a\n", "a\r\nb", "'; DROP TABLE objects; --"],
    *["x" * 255, "\N{HONEYBEE}" * 255],
]


async def test_each_odd_id_names_a_token_of_its_own(gateway):
    for id in ODD_IDS:
        await gateway.enrol(id)
    for id in ODD_IDS:
        path = path_of("tokens", id)
        assert await gateway.verify(CODES[0], id) == ACCEPTED
        assert (await gateway.get(path))["id"] == id
        assert (await gateway.call("POST", path + "/unlock")).status == 204
        assert (await gateway.call("DELETE", path)).status == 204
    assert await gateway.get("/v1/tokens") == {"tokens": []}


async def test_pages_reach_every_id_in_order(gateway):
    for id in ODD_IDS:
        await gateway.enrol(id)
    page = await gateway.get("/v1/tokens?limit=1")
    tokens = page["tokens"]
    while "next" in page and len(tokens) <= len(ODD_IDS):
        page = await gateway.get(f"/v1/tokens?limit=1&after={quote(page['next'], safe='')}")
        tokens += page["tokens"]
    assert [token["id"] for token in tokens] == sorted(ODD_IDS)


@pytest.mark.parametrize("id", ["", "x" * 256, "\N{HONEYBEE}" * 256], ids=len)
async def test_an_id_has_1_to_255_characters(gateway, id):
    token = await gateway.call("POST", "/v1/tokens", {"id": id, "type": "totp"})
    key = await gateway.call("POST", "/v1/keys", {"id": id, "type": "rsa2048", "usage": "sign"})
    for reply in (token, key):
        assert "1 to 255 characters" in reply.problem(422, "invalid_input")


@pytest.mark.parametrize(
    ("segment", "cause"),
    [("50%", "%25"), ("%zz", "%25"), ("%FF", "UTF-8"), ("%ED%A0%80", "UTF-8"), ("x" * 256, "255")],
    ids=lambda text: text[:10],
)
async def test_a_bad_id_in_a_path_is_explained(gateway, segment, cause):
    reply = await gateway.call("GET", f"/v1/tokens/{segment}")
    assert cause in reply.problem(422, "invalid_input")
