"""Deleting a key, and bringing it back, as an admin does it."""

import hashlib


def test_a_key_is_chosen_brought_back_moved_and_purged(cardhive, own_tenant):
    own_tenant()
    real = cardhive.json("key", "create", "ca", "--type=p256")["public_key_pem"]
    cardhive("key", "disable", "ca")
    assert cardhive.json("key", "show", "ca")["disabled"]
    cardhive("key", "enable", "ca")
    assert "delete it first" in cardhive("key", "purge", "ca", status=2)
    for _ in range(2):
        cardhive("key", "delete", "ca")
        cardhive("key", "create", "ca", "--type=hmac")
    listed = cardhive.json("key", "deleted")["keys"]
    assert sorted((it["id"], it["type"]) for it in listed) == [("ca", "hmac"), ("ca", "p256")]
    assert "choose one with --instance" in cardhive("key", "undelete", "ca", status=2)
    assert "16 hex digits" in cardhive("key", "undelete", "ca", "--instance=ca", status=2)
    shown = {it.get("fingerprint"): it for it in cardhive.json("key", "deleted", "ca")["keys"]}
    instance = shown[hashlib.sha256(real.encode()).hexdigest()]["instance"]
    assert "Another key had taken its id" in cardhive(
        "key", "undelete", "ca", "--instance", instance
    )
    assert "back already" in cardhive("key", "undelete", "ca")
    assert [it["type"] for it in cardhive.json("key", "deleted")["keys"]] == ["hmac", "hmac"]
    moved = cardhive.json("key", "move", "ca", "--group=roots")
    assert (moved["group"], moved["public_key_pem"]) == ("roots", real)
    assert "Purged 2 deleted keys" in cardhive("key", "purge", "ca")
    assert cardhive.json("key", "deleted") == {"keys": []}
    assert cardhive.json("key", "show", "ca") == moved


def test_a_purge_of_several_keys_shows_each_before_it_asks(cardhive, own_tenant, monkeypatch):
    own_tenant()
    for _ in range(2):
        cardhive("key", "create", "ca", "--type=hmac")
        cardhive("key", "delete", "ca")
    first, second = (it["instance"] for it in cardhive.json("key", "deleted")["keys"])
    monkeypatch.setattr("cardhive.cli.asking.on_terminal", lambda: True)
    shown = cardhive("key", "purge", "ca", stdin="y\n")
    assert all(it in shown for it in (first, second, "--instance", "Purged 2 deleted keys"))
