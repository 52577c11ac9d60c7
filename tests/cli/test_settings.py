import json

import pytest


def test_arguments_beat_the_environment_which_beats_the_file(cardhive, tmp_path, monkeypatch):
    (tmp_path / "my.toml").write_text("[token.enrol]\ndigits = 7\nwindow = 7\nperiod = 7\n")
    monkeypatch.setenv("CARDHIVE_CONFIG", "my.toml")
    monkeypatch.setenv("CARDHIVE_TOKEN_ENROL_WINDOW", "8")
    monkeypatch.setenv("CARDHIVE_TOKEN_ENROL_PERIOD", "8")
    token = json.loads(cardhive("token", "enrol", "settings", "--period=9", "--json"))
    assert (token["digits"], token["window"], token["period"]) == (7, 8, 9)


def test_a_variable_is_named_after_its_option(cardhive, monkeypatch):
    monkeypatch.setenv("CARDHIVE_FARM_VPCD", "no-port")
    assert "--vpcd" in cardhive("farm", "--data=farm", "--profile=no-such-card", status=2)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_paths_are_relative_to_the_file(cardhive, dev, tmp_path, monkeypatch, encoding):
    monkeypatch.delenv("CARDHIVE_TENANT")
    (folder := tmp_path / "etc").mkdir()
    (folder / "ours").symlink_to(dev.facts["tenant"])
    settings = '[client]\r\ntenant = "ours"\r\n[tenant.show]\r\njson = true\r\n'
    (folder / "my.toml").write_bytes(settings.encode(encoding))
    assert json.loads(cardhive("--config", "etc/my.toml", "tenant", "show"))["name"] == "dev"


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("[token.list\n", "line 1"),
        ("[tokens.list]", "Try: token"),
        ("[token.list]\nlimt = 1", "Try: limit"),
        ("[client]\nlimit = 1", "[client] has no setting 'limit'"),
        ("token = 1", "must be a table"),
        ("[token.list]\nlimit = 1.5", "whole number"),
        ("[token.list]\nlimit = true", "whole number"),
        ('[token.list]\njson = "no"', "true or false"),
        ('[client]\ntenant = "~no-such-user/acme"', "tenant in [client]"),
        ('[client]\ntenant = "a\\u0000b"', "tenant in [client]"),
        ('[client]\ntenant = ""', "tenant in [client]"),
        pytest.param("a = " + "[" * 10000, "not TOML", id="deep"),
        pytest.param("a = " + "1" * 10000, "not TOML", id="long"),
    ],
)
def test_a_bad_setting_is_named(cardhive, tmp_path, settings, cause):
    (tmp_path / "my.toml").write_text(settings)
    complaint = cardhive("token", "list", "--config", "my.toml", status=2)
    assert "my.toml" in complaint
    assert cause in complaint
