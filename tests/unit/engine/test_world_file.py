from pathlib import Path

import pytest

from aw_bridge.engine.extension.plugins import installed_plugins
from aw_bridge.engine.loading.world_file import load_world
from aw_bridge.util.errors import InputError
from tests.support.worlds import SHOP_TOOLS, write_json

SERVERS = "servers:\n  shop:\n    tools:\n      - name: refund_order\n"
BY_ID = "        inputSchema: {properties: {id: {type: string}}}\n"


def load(text, name="world.yaml"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_world(Path(name), installed_plugins())


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("", "1: a world is a mapping"),
        ("version: 1\n", "1: the key 'servers' is missing"),
        ('{"mcpServers": {}}', "1: this is an MCP config"),
        (SERVERS + "version: 2\nnovelty: 1\n", "5: version: this world has format version 2"),
        (SERVERS + "instrutions: x\n", "5: instrutions: unknown key 'instrutions'. Did you mean 'instructions'?"),
        (
            SERVERS + "state:\n  notes: x\n  recods: {}\n",
            "7: state.recods: unknown key 'recods'. Did you mean 'records'?",
        ),
        (SERVERS + "        input_schema: {}\n", "5: .*Did you mean 'inputSchema'?"),
        (SERVERS + "        inputSchema: {type: object, required: 3}\n", "5: .*not a valid JSON Schema"),
        (SERVERS + "        inputSchema: {type: string}\n", "5: .*must have the type 'object'"),
        (SERVERS + "      - name: refund_order\n", "4: .*two tools named 'refund_order'"),
        (SERVERS + "    domain: mpc\n", "5: servers.shop.domain: there is no domain 'mpc'. Did you mean 'mcp'?"),
        (SERVERS + "    examples: [{tool: refund, observation: x}]\n", "5: .*no tool 'refund'"),
        (SERVERS + "  other: {domain: mcp}\n", "5: servers.other: the server needs `tools`"),
        (SERVERS + "  other: {tools: gone.json}\n", "5: servers.other.tools: there is no file gone.json"),
        (SERVERS + "  other: {tools: ~no-user/a.json}\n", "5: .*there is no file ~no-user/a.json"),
        (SERVERS + "state:\n  files: [a]\n", "6: state.files: this should be a mapping"),
        (SERVERS + "state:\n  records:\n    a: .inf\n", "7: .inf is not a JSON number"),
        (SERVERS + "faults:\n  - kind: error\n  - kind: lost_replay\n", "7: .*Did you mean 'lost_reply'?"),
        (SERVERS + "faults:\n  - kind: error\n    probabilty: 1\n", "7: .*Did you mean 'probability'?"),
        (SERVERS + "faults:\n  - kind: error\n    probability: 10\n", "7: .*less than or equal to 1"),
        (SERVERS + "faults:\n  - {kind: error, tool: refund}\n", "6: .*no tool matches 'refund'"),
        (SERVERS + "tasks:\n  - id: a\n    checks: [{kind: answer}]\n", "7: .*say what the answer must be"),
        (SERVERS + BY_ID + "faults: [{kind: error, arguments: {idd: a}}]\n", "6: .*no argument 'idd'"),
        (SERVERS + BY_ID + "faults: [{kind: error, arguments: {id: 1001}}]\n", '6: .*is not of type "string"'),
        (SERVERS + "        annotations: {readOnlyHint: maybe}\n", "5: .*valid boolean"),
        (SERVERS + "        inputSchema: {id: string}\n", "5: .*write it as"),
        (SERVERS + "notes: x\n", "5: .*belongs under `state`"),
        (SERVERS + "tasks:\n  - id: a\n  - id: a\n", "7: .*already has the id 'a'"),
        (SERVERS + "state: {}\nstate: {}\n", '6: found duplicate key "state"'),
        (SERVERS + "state:\n\tnotes: x\n", "6: .*indented with a tab"),
        (SERVERS + "state:\n\u00a0\u00a0notes: x\n", "6: .*special space"),
        (SERVERS + "instructions: a: b\n", "5: not valid YAML"),
        (SERVERS + "instructions: !!python/object/apply:os.getcwd []\n", "5: not valid YAML"),
        (SERVERS + "state: &loop {records: *loop}\n", "5: .*aliases"),
        (SERVERS + "state: " + "[" * 2000, "1: .*nested too deeply"),
        (SERVERS.encode() + b"instructions: caf\xe9\n", "5: this is not UTF-8"),
    ],
)
def test_an_error_names_file_line_and_cause(text, error):
    with pytest.raises(InputError, match=f"^world.yaml:{error}"):
        load(text)


def test_errors_in_json_and_in_included_files_name_their_own_line():
    with pytest.raises(InputError, match=r"^world\.json:3: .*Did you mean 'exact'"):
        load('{\n"servers": {"s": {"tools": []}}, // a comment\n"exakt": true}', "world.json")
    Path("tools.json").write_text('{"tools": [\n{"name": "a"},\n{"description": "nameless"}\n]}')
    with pytest.raises(InputError, match=r"^tools\.json:3: servers\.s\.tools\[1\]: the key 'name' is missing"):
        load("servers: {s: {tools: tools.json}}")


@pytest.mark.parametrize("listed", [SHOP_TOOLS, {"tools": SHOP_TOOLS}, {"id": 1, "result": {"tools": SHOP_TOOLS}}])
def test_paths_are_relative_to_the_file(listed):
    write_json("sub/lists/t.json", listed)
    world = load("servers: {s: {tools: lists/t.json}}\nmodel: {name: 'local:./weights'}", "sub/world.yaml")
    assert [tool.as_listed() for tool in world.servers["s"].tools] == SHOP_TOOLS
    assert world.model.name == f"local:{Path('sub/weights').absolute()}"


TYPED = f"""{SERVERS}\
instructions:
state:
  notes: |
    Café.
    Two lines.
  records:
    people: [{{born: 2026-03-02, zip: 01234, phone: +4712345, country: NO, at: 12:30, age: 7}}]
tasks: [{{id: 1}}]
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_values_read_as_they_were_typed_however_the_file_was_saved(encoding, newline):
    world = load(TYPED.replace("\n", newline).encode(encoding))
    assert world.state.notes == "Café.\nTwo lines.\n"
    assert world.state.records["people"] == [
        {"born": "2026-03-02", "zip": "01234", "phone": "+4712345", "country": "NO", "at": "12:30", "age": 7}
    ]
    assert world.tasks[0].id == "1"


def test_the_stored_form_reads_back_the_same():
    world = load(TYPED + "faults: [{kind: error, arguments: {a: null}}]\nmodel: {base_url: 'http://private.invalid'}")
    again = type(world).model_validate_json(world.stored)
    assert (again.stored, again.faults[0].arguments) == (world.stored, {"a": None})
    assert "private" not in world.stored


def test_the_command_exits_with_2(cli):
    Path("world.yaml").write_text(SERVERS + "stat: {}\n")
    assert cli.error("serve", "world.yaml", "--http").startswith("error: world.yaml:5: ")
    assert "gone.yaml: can't read it: No such file" in cli.error("serve", "gone.yaml", "--http")
