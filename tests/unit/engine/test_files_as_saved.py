"""Worlds, tables and stores as people really save them: each reads right, or the error names the cause."""

import cProfile
import json
import os
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

import aw_bridge
from aw_bridge.authoring.world_writer import editing
from aw_bridge.engine.extension.plugins import installed_plugins
from aw_bridge.engine.loading.world_file import load_world
from aw_bridge.testing import ScriptedModel
from aw_bridge.util.documents.csv_document import CsvDocument
from tests.support.corpora import tables_of
from tests.support.processes import PROGRAMS
from tests.support.worlds import shop, text_of, write_json

SERVERS = "servers:\n  shop:\n    tools:\n      - name: get_order\n"
RELEASED_STORE = Path(__file__).parents[2] / "released/0.1.0/episodes.db"
NOBODY = 65534


def load(text, name="world.yaml"):
    Path(name).write_bytes(text.encode())
    return load_world(Path(name), installed_plugins())


def clone_again(cli, text, name="world.yaml", servers=("shop",)):
    Path(name).write_bytes(text.encode())
    real = {"command": sys.executable, "args": ["-S", str(PROGRAMS / "shop_server.py")]}
    cli("clone", write_json("mcp.json", {"mcpServers": dict.fromkeys(servers, real)}), "-o", name, "--force")
    return Path(name).read_bytes().decode()


MINE = """\
state:
    notes: |
        Two
        lines.
    # Who ordered.
    records:
        people:
        - {id: a, phone: +4915112345678, at: 2026-03-02T10:00:00.120Z, zip: -007, paid: True}
        - id: b
          born: 2026-13-45
          at: 2026-03-02 10:00:00 +01:00
          codes: [3.10, 1234e56, 2026_03, 0x1F, 1_0_0]
---
# The end.
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_cloning_again_leaves_the_rest_of_a_yaml_world_as_it_was(cli, newline):
    head, mine = "# Mine.\n---\nservers:\n    shop:\n".replace("\n", newline), MINE.replace("\n", newline)
    written = clone_again(cli, head + mine)
    assert (written.startswith(head), written.endswith(mine)) == (True, True), written
    assert "get_order" in load(written).servers["shop"].tools_by_name


def test_cloning_again_keeps_a_phone_number_and_a_time(cli):
    mine = "state:\n  records:\n    people:\n      - {id: a, phone: +4915112345678, at: 2026-03-02T10:00:00.120Z}\n"
    assert clone_again(cli, SERVERS + mine).endswith(mine)


def test_cloning_again_keeps_the_comments_and_numbers_of_a_json_world(cli):
    mine = '  // Mine, all of it.\n  "state": {"records": {"orders": [{"id": "A", "total": 9.50}]}} /* , */\n}\n'
    servers = '{\n  "servers": {\n    "shop": {\n      "prompts": [],\n      "tools": [], // Old.\n    }\n  },\n'
    written = clone_again(cli, servers + mine, "world.json")
    assert (written.endswith(mine), "// Old." in written, "prompts" in written) == (True, True, False), written
    assert "get_order" in load(written, "world.json").servers["shop"].tools_by_name


def test_cloning_gives_servers_that_share_an_anchor_their_own_lists(cli):
    shared = "x-base: &base {prompts: [], lenient: true}\nservers:\n  a: *base\n  b: *base\n  c: {<<: *base}\n"
    written = clone_again(cli, shared, servers="abc")
    assert all(f"world.{name}.tools.json" in written for name in "abc"), written
    assert all(server.lenient and server.tools for server in load(written).servers.values())


def test_a_world_that_has_no_servers_yet_keeps_its_state(cli):
    assert load(clone_again(cli, "state: {notes: Mine.}\n")).state.notes == "Mine."


def test_a_yaml_world_is_not_written_as_json_with_other_values():
    load(SERVERS + "state: {records: {t: [{id: a, version: 3.10}]}}\n")
    with pytest.raises(aw_bridge.InputError, match=r"world.yaml:5: 3.10 can't be kept"):
        editing(Path("world.yaml"), to=Path("world.json")).__enter__()


ROW = "{id: a, version: 3.10, commit: 1234e56, hash: 12e34567, month: 2026_03, code: 0x1F, total: 99.0, tiny: 1.0e-05}"
AS_TYPED = {"version": "3.10", "commit": "1234e56", "hash": "12e34567", "month": "2026_03", "code": "0x1F"}


@pytest.mark.anyio
async def test_yaml_records_reach_the_model_as_they_were_typed():
    load(SERVERS + f"state: {{records: {{releases: [{ROW.replace(' hash: 12e34567,', '')}]}}}}\n")
    model = ScriptedModel("Found.")
    async with aw_bridge.open_world("world.yaml", model=model) as world:
        await (await world.start()).call("shop", "get_order")
    assert all(f'"{typed}"' in text_of(model.requests[0]) for typed in ("3.10", "1234e56", "2026_03", "0x1F"))


def test_records_keys_and_checks_agree_in_every_yaml_file():
    Path("releases.yaml").write_text(f"- {ROW}\n")
    Path("tasks.yaml").write_text(
        "- id: 2026_03\n"
        "  state: {records: {notes: {3.1: a, 3.10: b, true: c}}}\n"
        "  checks:\n"
        "    - {kind: state, table: releases, key: a, fields: {version: 3.10, total: 99.00}}\n"
        "    - {kind: answer, contains: [99.50, 0x1F]}\n"
    )
    world = load(SERVERS + "state: {records: {releases: releases.yaml}}\ntasks: tasks.yaml\n")
    stored = json.loads(world.stored)
    assert stored["state"]["records"]["releases"] == [{"id": "a", **AS_TYPED, "total": 99.0, "tiny": 0.00001}]
    [task] = stored["tasks"]
    assert (task["id"], list(task["state"]["records"]["notes"])) == ("2026_03", ["3.1", "3.10", "true"])
    assert task["checks"][0]["fields"] == {"version": "3.10", "total": 99}
    assert task["checks"][1]["contains"] == ["99.50", "0x1F"]


@pytest.mark.parametrize(
    ("more", "reason"),
    [
        ("state: {records: {t: [{id: a, level: 9.10}, {id: b, level: 9.95}]}}", "'level' is one elsewhere"),
        ("state: {records: {levels: {a: 9.10, b: 9.95}}}", "'levels' is one elsewhere"),
        ("    program: shop.py\nstate: {records: {t: [{id: a, level: 9.10}]}}", "a program uses 'level'"),
        (
            "state: {records: {t: [{id: a, level: 9.10}]}}\n"
            "tasks: [{id: a, checks: [{kind: state, table: t, key: a, fields: {level: 9.1}}]}]",
            "'level' is one elsewhere",
        ),
    ],
)
def test_a_value_that_could_be_text_or_a_number_stops_the_command(cli, more, reason):
    Path("shop.py").write_text('def get_order():\n    return db.get("t", "a")["level"] * 2\n')
    Path("world.yaml").write_text(SERVERS + more)
    message = f'9.10 may be a number, since {reason}. Write 9.1 if so, or "9.10" for the text.'
    assert message in cli.error("run", "world.yaml", "--", "true")


def test_an_amount_with_a_zero_at_its_end_is_a_number():
    rows = "[{id: a, unitPrice: 9.10, totals: {net: 12.20}, x: 7.50}, {id: b, unitPrice: 9.95}]"
    first = load(SERVERS + f"state: {{records: {{t: {rows}}}}}").state.records["t"][0]
    assert (first["unitPrice"], first["totals"], first["x"]) == (9.1, {"net": 12.2}, 7.5)


def test_an_inline_schema_and_a_fault_may_have_decimals():
    schema = "{type: object, properties: {n: {type: number, minimum: 0.01, multipleOf: 0.50, maximum: 1_000}}}"
    world = load(SERVERS + f"        inputSchema: {schema}\nfaults: [{{kind: error, arguments: {{n: 2.50}}}}]\n")
    validator = world.servers["shop"].tools[0].input_validator
    assert [validator.problem({"n": n}) is None for n in (0, 1.5, 1.2, 1001)] == [False, True, False, False]


@pytest.mark.parametrize(
    "text",
    [
        SERVERS + "---\n",
        "---\n" + SERVERS + "...\n---\n# Nothing more.\n",
        "x-tools: &tools [{name: get_order}]\nservers: {shop: {tools: *tools}}\n",
        "$schema: world.schema.json\n" + SERVERS,
    ],
)
def test_document_markers_and_blocks_of_anchors_change_nothing(text):
    assert load(text).stored == load(SERVERS).stored


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("tasks: tasks.csv\n", "5: tasks: 'tasks.csv' is no .yaml, .json or .jsonl file"),
        ("tasks: [{id: a}, Refund B7.]\n", r"5: tasks\[1\]: 'Refund B7.' is no .yaml"),
        ("tasks: none.jsonl\n", "5: tasks: 'none.jsonl' holds no task"),
        ("---\ntasks: []\n", "6: a second YAML document starts here"),
        ("state: {records: {orders: orders.xlsx}}\n", "records are read from CSV, JSON or YAML"),
        ("x-a: &a {notes: a}\nstate: {<<: *a, notes: b, notes: c}\n", '6: found duplicate key "notes"'),
        ("instructions:\u00a0Be brief.\nexact: true\n", "5: a special space follows the colon"),
        ("```\n", "5: .*Remove the code fence"),
    ],
)
def test_what_cant_be_read_says_why(more, message):
    Path("tasks.csv").write_text("id,prompt\na,Refund B7.\n")
    Path("orders.xlsx").write_text("PK")
    Path("none.jsonl").write_text("\n")
    with pytest.raises(aw_bridge.InputError, match=message):
        load(SERVERS + more)


@contextmanager
def without_privileges():
    """Root may write to anything, so it acts as another user for a while."""
    if os.getuid():
        yield
        return
    os.setresuid(NOBODY, NOBODY, 0)
    try:
        yield
    finally:
        os.setresuid(0, 0, 0)


@pytest.mark.parametrize("form", ["released", "current", "with its log"])
def test_a_read_only_copy_of_a_store_is_listed_shown_and_exported(cli, monkeypatch, form):
    def look(store, output):
        cli("export", "--format", "awb", "-o", output, "--store", store)
        shown = [cli.json("episodes", *command, "--store", store) for command in (["list"], ["show", "open"])]
        return shown, Path(output).read_text()

    shutil.copyfile(RELEASED_STORE, "own.db")
    expected = look("own.db", "own.jsonl")
    with tempfile.TemporaryDirectory() as name, closing(sqlite3.connect("own.db", isolation_level=None)) as live:
        (folder := Path(name, "copy")).mkdir()
        if form == "with its log":
            live.execute("UPDATE episodes SET seed = 7 WHERE id = 'open'")
            expected = look("own.db", "again.jsonl")
            shutil.copyfile("own.db-wal", folder / "x.db-wal")
        shutil.copyfile(RELEASED_STORE if form == "released" else "own.db", folder / "x.db")
        before = {file: file.read_bytes() for file in folder.iterdir()}
        for path, mode in {**dict.fromkeys(before, 0o444), folder: 0o555, Path(name): 0o777}.items():
            path.chmod(mode)
        monkeypatch.chdir(name)
        monkeypatch.setenv("AW_BRIDGE_HOME", name)
        with without_privileges():
            assert look("copy/x.db", "copy.jsonl") == expected
            assert "is read-only" in cli.error("episodes", "delete", "open", "--store", "copy/x.db")
            with pytest.raises(aw_bridge.StoreError, match="is read-only"):
                aw_bridge.open_world(shop(), model=ScriptedModel(), store="copy/x.db")
        assert {file: file.read_bytes() for file in folder.iterdir()} == before


@pytest.mark.anyio
@pytest.mark.parametrize("is_new", [True, False])
async def test_only_its_owner_can_read_a_store(is_new):
    if not is_new:
        Path("kept/x.db-calls").mkdir(0o755, parents=True)
        Path("kept/x.db-locks").touch(0o644)
        Path(shutil.copyfile(RELEASED_STORE, "kept/x.db")).chmod(0o644)
        Path("kept").chmod(0o755)
    async with aw_bridge.open_world(shop(), model=ScriptedModel("Sent."), store="kept/x.db") as world:
        await (await world.start()).call("mail", "send")
        shared = {path.name: bool(path.stat().st_mode & 0o077) for path in (Path("kept"), *Path("kept").rglob("*"))}
    files = ["x.db", "x.db-wal", "x.db-shm", "x.db-locks", "x.db-calls"]
    assert shared == {"kept": not is_new, **dict.fromkeys(files, False)}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Tern,1991\nGull,1992\nAuk,1987\n", "1: '1991' looks like a value"),
        ("Apple,2000\nPear,35\n", "1: '2000' looks like a value"),
        ("Ada,1915,1952\nBo,1901,1980\n", "1: '1915' looks like a value"),
        ("Tern,2021-03-04\nGull,2020-01-01\n", "1: '2021-03-04' looks like a value"),
        ("Tern,$5.50\nGull,$12\n", "1: '$5.50' looks like a value"),
        ("Tern,red\nGull,blue\nAuk,red\n", "1: 'red' looks like a value"),
        ("name,tonnage,length\n-,t,m\nTern,5,30\nGull,6,41\n", "2: this may be a row of units"),
        ("name,area,port\n,m2,\nTern,5,Osk\nGull,6,Holm\n", "2: this may be a row of units"),
        ("name,revenue\nShell,300\nTotal,200\nEni,250\n", "3: the row 'Total' may hold totals"),
        ("name,port,tons\nTern,Osk,5\nGull,Holm,6\nGesamt,,11\n", "4: the row 'Gesamt' may hold totals"),
        ("name,a,b,c\nTern,1,2,3\nGull,4,5,6\n\nAuk,7,,\n", "5: this line may be a note or a row"),
        ("title,year\nEmma,1815\nNotes: A Life,1999\nUlysses,1922\n", "3: this line may be a note or a row"),
        ("name,tons\nTern,5\nGull,6\nExported by Ines\n", "4: this line may be a note or a row"),
        ("name,colour\nTern,red,old\nGull,blue\n", "1: this line or line 2 may be the header"),
    ],
)
def test_a_line_of_a_csv_file_that_may_or_may_not_be_data_stops_the_import(cli, text, message):
    Path("t.csv").write_text(text)
    assert f"t.csv:{message}" in cli.error("generate", "world", "--exact", "--from", "t.csv", "-o", "w.yaml")


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("name,country,founded\nShell,UK,1907\nTotal,France,1924\nEni,Italy,1953\n", ["Eni", "Shell", "Total"]),
        ("name,tons\nTern,5\nGull,6\nTotal,11\n", ["Gull", "Tern"]),
        ("name,tons\nTern,1\nGull,2\nAuk,3\n", ["Auk", "Gull", "Tern"]),
        ("country,2020,2021\nOsk,3,4\nHolm,5,6\n", ["Holm", "Osk"]),
        ("name,tons,crew\nTern,unknown,4\nGull,6,5\n", ["Gull", "Tern"]),
    ],
)
def test_every_row_of_a_csv_file_is_an_entity_unless_it_is_the_sum_of_the_others(cli, text, names):
    Path("t.csv").write_text(text)
    cli("generate", "world", "--exact", "--from", "t.csv", "-o", "w.yaml")
    assert [name for table in tables_of().values() for name in table] == names


def test_a_decimal_in_an_imported_json_file_stays_as_it_was(cli):
    Path("tools.json").write_text('[{"name": "Python", "version": 3.10}]')
    cli("generate", "world", "--exact", "--from", "tools.json", "-o", "w.yaml")
    assert tables_of()["tools"]["Python"] == {"version": "3.10"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,total\n-,EUR\nA,5\nB,6\n", "2: this may be a row of units"),
        ("id,total\nA,5\nB,6\nTotal,11\n", "4: the row 'Total' may hold totals"),
        ("id,total\nA,5\nB,6\nC,#DIV/0!\n", "4: '#DIV/0!' is no number"),
        ("id,version\nA,3.11\nB,3.10\n", "3: 3.10 in the column 'version' could be a number or a version"),
        ("id,python\nA,3.9\nB,3.10\n", "3: 3.10 in the column 'python' could be a number or a version"),
    ],
)
def test_a_csv_table_of_records_is_never_read_as_something_else(text, message):
    Path("t.csv").write_text(text)
    with pytest.raises(aw_bridge.InputError, match=f"t.csv:{message}"):
        load(SERVERS + "state: {records: {t: t.csv}}\n")


def with_files(shared, own):
    tasks = [{"id": f"t{number}", "state": state} for number, state in enumerate(own)]
    return json.dumps({"servers": {"code": {"domain": "swe"}}, "state": {"files": shared}, "tasks": tasks})


@pytest.mark.parametrize("folder", ["/app/", ""])
def test_the_work_of_loading_grows_with_the_tasks_plus_the_shared_files(folder):
    def calls(count):
        own = [{"files": {f"{folder}t{n}.py": "y"}, "records": {"own": [{"id": n}]}} for n in range(count)]
        text = with_files({f"{folder}src/f{n}.py": "x" for n in range(count)}, own)
        with cProfile.Profile() as profile:
            load(text, "world.json")
        return sum(entry.callcount for entry in profile.getstats())

    calls(1)  # this pays for imports
    assert calls(100) < 6 * calls(20)


@pytest.mark.parametrize(
    ("shared", "own", "clash"),
    [
        ({"/app/a": "x"}, {"files": {"/app/a/b": "y"}}, "/app/a"),
        ({"/app/a/b": "x"}, {"files": {"/app/a": "y"}}, "/app/a"),
        ({"/app/src/a": "x", "lib": "x"}, {"files": {"/app/lib/b": "y"}}, "/app/lib"),
        ({"/app/a": "x"}, {"files": {"/app/a": "y"}, "unknown": ["/app/b/"]}, None),
    ],
)
def test_a_task_whose_files_clash_with_the_worlds_is_still_refused(shared, own, clash):
    if clash is None:
        assert load(with_files(shared, [own]), "world.json").tasks
        return
    with pytest.raises(aw_bridge.InputError, match=rf"tasks\[0\].state.files: {clash} is both a file and a folder"):
        load(with_files(shared, [own]), "world.json")


@pytest.mark.parametrize("amount", ["1 299,25", "1\xa0299,25", "1\u202f299.25", "1'299.25"])
def test_an_amount_with_grouped_digits_is_never_taken_for_text(amount):
    with pytest.raises(aw_bridge.InputError, match=r"t\.csv:2: .* in the column 'total'"):
        CsvDocument(Path("t.csv"), f"id;total\nA;{amount}\nB;40\n")
    assert CsvDocument(Path("t.csv"), "id;phone\nA;555 123 456\n").data == [{"id": "A", "phone": "555 123 456"}]
