"""Secrets in a tool's schemas, and passwords that a user states."""

from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from aw_bridge.util.secrets.masker import Masker
from aw_bridge.util.secrets.stated import stated_passwords
from tests.support.traces import called, reply, stored, tools, user, write_lines

TOKEN, OTHER = "ghp_" + "a1" * 18, "ghp_" + "b2" * 18


def store_has(secret):
    return any(secret.encode() in file.read_bytes() for file in Path(".aw-bridge").glob("*") if file.is_file())


@pytest.mark.parametrize(
    ("name", "schema", "secret"),
    [
        ("key", {"default": TOKEN}, TOKEN),
        ("key", {"examples": [TOKEN]}, TOKEN),
        ("key", {"enum": ["none", TOKEN]}, TOKEN),
        ("key", {"const": TOKEN}, TOKEN),
        ("key", {"oneOf": [{"const": TOKEN}, {"const": OTHER}]}, TOKEN),
        ("key", {"not": {"const": OTHER}, "default": TOKEN}, TOKEN),
        ("default", {"enum": [TOKEN]}, TOKEN),
        ("password", {"anyOf": [{"const": "swordfish"}, {"type": "null"}]}, "swordfish"),
        ("options", {"default": {"password": "hunter22"}}, "hunter22"),
        ("key", {"enum": ["none", "plain-value-4711"]}, "plain-value-4711"),
    ],
)
def test_a_secret_in_a_schema_is_masked_and_a_call_with_it_stays_valid(cli, monkeypatch, name, schema, secret):
    monkeypatch.setenv("SHOP_API_KEY", "plain-value-4711")
    definition = {"name": "get", "parameters": {"type": "object", "properties": {name: schema}}}
    cli("import", write_lines({"messages": called("get", {}, "ok"), "tools": [definition]}))
    assert not store_has(secret)
    assert not store_has(OTHER)
    Draft202012Validator(tools()["get"].input_schema).validate({name: secret})


def test_a_recorded_servers_settings_are_masked_in_its_schemas_and_plain_choices_stay():
    properties = {
        "stage": {"enum": ["staging", "live"], "default": "staging"},
        "authorization": {"enum": ["none", "bearer"]},
        "limit": {"default": 10},
    }

    def listing(tenant):
        schema = {"properties": properties | {"tenant": {"default": tenant}}}
        return [{"name": "get", "inputSchema": schema, "outputSchema": schema, "_meta": {"tenant": tenant}}]

    assert Masker(settings={"staging", "acme-4711"}).mask_listing(listing("acme-4711")) == listing("[redacted]")


@pytest.mark.parametrize(
    "text",
    [
        "my password is hunter22",
        "Password: hunter22.",
        'Set the password to "hunter22", please',
        "The password for kim@example.com is now `hunter22`",
    ],
)
def test_a_stated_password_is_found(text):
    assert stated_passwords(text) == ["hunter22"]


@pytest.mark.parametrize(
    "text",
    [
        "My password is incorrect.",
        "The password is 12-characters long",
        "The password is SHA-256 hashed",
        "Send my password to kim1985@example.com",
        "Reset the password for user_1234",
        "password = sha256(text)",
        "password: ${DB_PASSWORD_2}",
    ],
)
def test_other_talk_of_passwords_is_left_alone(text):
    assert stated_passwords(text) == []


def test_a_stated_password_is_masked_in_its_whole_conversation_and_in_no_other(cli):
    login = [user("my password is hunter22"), *called("log_in", {"pw": "hunter22"}, "ok"), reply("hunter22 works.")]
    cli("import", write_lines({"messages": login}, {"messages": called("get", {"user": "hunter22"}, "ok")}))
    assert stored() == [
        [
            ("user", "my password is [redacted]"),
            ("log_in", {"pw": "[redacted]"}, "ok"),
            ("assistant", "[redacted] works."),
        ],
        [("get", {"user": "hunter22"}, "ok")],
    ]
