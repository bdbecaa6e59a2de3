"""`state.sql`, and the twin of mcp-server-sqlite."""

import json
import random
import re
import sqlite3
from contextlib import closing
from functools import partial
from pathlib import Path

import anyio
import pytest
from mcp import Client, StdioServerParameters

import aw_bridge
from aw_bridge.engine.sql import connection
from aw_bridge.testing import ScriptedModel
from aw_bridge.util.errors import InputError
from tests.support.processes import MCP1
from tests.support.records import shop, started, tool
from tests.support.twins import snapshot
from tests.support.worlds import write_json

pytestmark = pytest.mark.anyio
SEED = """\
CREATE TABLE people (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, age INTEGER CHECK (age >= 0));
CREATE TABLE pets (id INTEGER PRIMARY KEY AUTOINCREMENT, owner INTEGER REFERENCES people, name TEXT, weight REAL);
INSERT INTO people VALUES (1, 'Ada', 36), (2, 'Bo; "B"', NULL), (3, 'Çelik', 7);
INSERT INTO pets (owner, name, weight) VALUES (1, 'Rex', 7.5), (3, 'it''s', 0.1);
CREATE TRIGGER gone AFTER DELETE ON people BEGIN DELETE FROM pets WHERE owner = old.id; END;
"""
REAL = str(MCP1 / "mcp-server-sqlite")


def twin(sql=SEED, checks=(), **more):
    Path("seed.sql").write_text(sql)
    world = {"servers": {"db": {"options": {"sqlite": True}}}, "state": {"sql": "seed.sql"}}
    return write_json("world.yaml", world | {"tasks": [{"id": "task", "checks": list(checks)}]} | more)


def real_database():
    Path("real.db").unlink(missing_ok=True)
    with closing(sqlite3.connect("real.db")) as database:
        database.executescript(SEED)


async def ask(episode, query):
    return await episode.call("db", "read_query" if query.startswith("SELECT") else "write_query", {"query": query})


def random_call(dice):
    table, number = dice.choice(["people", "people", "pets", "extra"]), dice.randint(-1, 5)
    name = dice.choice(["'Ada'", "'Zoë'", "NULL", "''", "'a''b'", "x'00ff'", "1e100", f"'n{number}'"])
    query = dice.choice(
        [
            f"SELECT * FROM {table}",
            f"select name, name, count(*) from {table} where id > {number} group by 1 order by 1 desc",
            "SELECT p.name, sum(weight) / 3 AS w FROM people p LEFT JOIN pets ON owner = p.id GROUP BY p.id",
            "SELECT changes(), total_changes(), last_insert_rowid(), date('2024-02-28', '+2 days'), 1 / 0",
            f"SELECT nothing FROM {table}",
            "SELECT ?",
            "SELECT 1; SELECT 2",
            "SELECT 1;  -- done",
            f"INSERT INTO {table} (name) VALUES ({name})",
            f"INSERT INTO people VALUES ({number}, {name}, {number})",
            f"INSERT OR FAIL INTO people (name) VALUES ('m{number}'), ({name})",
            f"insert or replace into {table} (id, name) values ({number}, {name})",
            f"REPLACE INTO {table} (id, name) VALUES ({number}, {name})",
            f"INSERT INTO {table} (name) VALUES ({name}) RETURNING id",
            f"  \n UPDATE {table} SET name = {name} WHERE id = {number}",
            f"UPDATE people SET age = age - {number}",
            f"UPDATE {table} SET name = name WHERE id = {number} RETURNING name",
            f"-- tidy\nDELETE FROM {table} WHERE id = {number}",
            f"DELETE FROM {table} WHERE id = {number}",
            f"WITH n(i) AS (VALUES ({number})) DELETE FROM {table} WHERE id IN n",
            f"WITH n(i) AS (VALUES ({number})) SELECT * FROM n",
            "CREATE TABLE extra (id INTEGER PRIMARY KEY, name)",
            "create table if not exists extra as select id, name from people",
            "CREATE TEMP TABLE extra (id, name)",
            f"CREATE UNIQUE INDEX i{number % 2} ON {table} (name)",
            f"ALTER TABLE {table} ADD COLUMN c{number % 2} TEXT DEFAULT 'x'",
            "DROP TABLE extra",
            *(
                "BEGIN",
                "COMMIT",
                "VACUUM",
                "PRAGMA foreign_keys = ON",
                "PRAGMA foreign_keys",
                "",
                "SELEKT",
                "SELECT '\0'",
            ),
            *(f"PRAGMA user_version = {number}", "PRAGMA user_version"),
        ]
    )
    fitting = "read_query" if query.upper().startswith("SELECT") else "write_query"
    return dice.choice(
        [
            *[(fitting, {"query": query})] * 12,
            *((other, {"query": query}) for other in ("read_query", "write_query", "create_table")),
            ("list_tables", {}),
            ("describe_table", {"table_name": dice.choice([table, "a b", f"'{table}'"])}),
            ("append_insight", {"insight": name}),
            ("resources/read", {"uri": "memo://insights"}),
        ]
    )


@pytest.mark.parametrize("seed", range(4))
def test_the_cloned_twin_equals_the_real_server_on_every_step(cli, seed):
    real_database()
    write_json("mcp.json", {"mcpServers": {"db": {"command": REAL, "args": ["--db-path", "real.db"]}}})
    cli("clone", "mcp.json", "-o", "world.yaml")
    dice, everything = (
        random.Random(seed),
        [("read_query", {"query": f"SELECT * FROM {t}"}) for t in ("people", "pets")],
    )

    async def compare():
        async with Client(StdioServerParameters(command=REAL, args=["--db-path", "real.db"]), mode="legacy") as real:
            async with started() as episode:
                for name, arguments in (call for _ in range(150) for call in (random_call(dice), *everything)):
                    if name == "resources/read":
                        truth = (await real.read_resource(arguments["uri"])).contents[0].text, False
                    else:
                        result = await real.call_tool(name, arguments)
                        truth = result.content[0].text, result.is_error
                    step = await episode.call("db", name, arguments)
                    assert (step.text, step.is_error, step.source) == (*truth, "state"), (name, arguments)
            async with aw_bridge.open_world("world.yaml", model=ScriptedModel()) as world:  # from the log alone
                step = await (await world.resume(episode.id)).call("db", *everything[0])
            assert step.text == (await real.call_tool(*everything[0])).content[0].text

    anyio.run(compare)


@pytest.mark.parametrize(
    "query",
    [
        "ATTACH 'other.db' AS other",
        "/* x */ attach database 'file:other.db?mode=rwc' as o",
        "ATTACH '' AS other",
        "VACUUM INTO 'copy.db'",
        "VACUUM main INTO 'co' || 'py.db'",
        "SELECT load_extension('x')",
        "PRAGMA temp_store_directory = '.'",
    ],
)
async def test_sql_has_no_way_to_a_file_or_an_extension(query):
    twin()
    async with started() as episode:
        before = set(Path().iterdir())
        step = await ask(episode, query)
    assert (step.source, step.is_error, "is not allowed" in step.text) == ("state", True, True), step.text
    assert set(Path().iterdir()) == before


async def test_a_query_that_never_ends_or_makes_too_much_is_stopped_and_changes_nothing(monkeypatch):
    monkeypatch.setattr(connection, "SQL_SECONDS", 0.2)
    endless = "(WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n) SELECT i FROM n)"
    twin()
    async with started() as episode:
        for query, cause in [
            (f"UPDATE people SET age = (SELECT count(*) FROM {endless})", "over 0.2 s"),
            (f"SELECT zeroblob(1000000) FROM {endless}", "16,000,000 characters"),
        ]:
            step = await ask(episode, query)
            assert (step.is_error, step.sql, cause in step.text) == (True, [], True), step.text
        assert (await ask(episode, "SELECT age FROM people WHERE id = 1")).text == "[{'age': 36}]"


async def test_random_numbers_and_the_clock_are_the_same_after_a_fork():
    twin()
    async with started() as episode:
        await ask(episode, "INSERT INTO pets (name, weight) VALUES (CURRENT_TIMESTAMP, random())")
        read = [(await ask(each, "SELECT * FROM pets")).text for each in (episode, await episode.fork(1, seed=9))]
    assert (read[0] == read[1], "2026-01-01 09:00:01" in read[0]) == (True, True)


async def test_a_database_file_is_never_written_and_a_program_can_use_it():
    real_database()
    program = 'def age(name):\n    db.sql("UPDATE people SET age = age + 1 WHERE name = ?", [name])\n'
    program += '    rows = db.sql("SELECT age FROM people WHERE name = :n", {"n": name})\n'
    shop(
        program + '    return rows if rows[0]["age"] < 38 else fail("Too old.")\n',
        [tool("age", "name")],
        state={"sql": "real.db"},
    )
    before = snapshot(".")
    async with started() as episode:
        texts = [(await episode.call("shop", "age", {"name": "Ada"})).text for _ in range(2)]
        assert (texts, [bool(step.sql) for step in episode.steps()]) == (['[{"age": 37}]', "Too old."], [True, False])
    assert {path: content for path, content in snapshot(".").items() if ".aw-bridge" not in str(path)} == before


def test_a_seed_that_fails_is_refused_with_its_line():
    with pytest.raises(InputError, match=r"seed.sql:7: .*no such table: nobody"):
        aw_bridge.open_world(twin(SEED + "-- more\nINSERT INTO nobody VALUES (1);\n"), model=ScriptedModel())


UPDATE = "UPDATE people SET age = 37 WHERE id = 1"


@pytest.mark.parametrize(
    ("check", "detail"),
    [
        ({"query": "SELECT name, age FROM people WHERE id = 1", "rows": [["Ada", 37]]}, ""),
        ({"query": "SELECT * FROM people WHERE id = 1", "rows": [{"age": 36}]}, "row 1: age is 37, expected 36"),
        ({"query": "SELECT * FROM pets", "count": 1}, "rows of the query: 2; expected 1"),
        ({"query": "SELECT * FROM report"}, "no such table: report"),
        ({"table": "people", "key": 1, "fields": {"age": 37}}, ""),
        ({"table": "people", "where": {"age": None}, "count": 1}, ""),
        (
            {"same_as": [{"tool": "write_query", "arguments": {"query": "update people set age = 37 where age = 36"}}]},
            "",
        ),
        ({"query": "SELECT a.name, b.name FROM people a, pets b WHERE b.id = 1; -- all", "count": 3}, ""),
        ({"query": "SELECT a.name, b.name FROM people a JOIN pets b USING (id) LIMIT 1", "rows": [["Ada", "Rex"]]}, ""),
        ({"query": "SELECT age > 36 AS older FROM people WHERE id = 1", "rows": [{"older": True}]}, ""),
        ({"same_as": []}, "people 1: age is 37, expected 36"),
    ],
)
async def test_checks_on_sql(check, detail):
    twin(checks=[{"kind": "state", **check}])
    async with started(task="task") as episode:
        await ask(episode, UPDATE)
        summary = await episode.finish()
    assert (summary.passed, summary.checks[0].detail, summary.exact) == (not detail, detail, True)


def test_show_gives_what_sql_changed_and_faults_keep_the_servers_layout(cli):
    async def play():
        async with started() as episode:
            await ask(episode, UPDATE)
            return episode.id, await ask(episode, "SELECT id FROM people ORDER BY id")

    twin(faults=[{"kind": "empty", "tool": "read_query"}])
    name, read = anyio.run(play)
    assert read.text == "[]"
    assert "It changed people 1\n     - age: 36\n     + age: 37" in cli("episodes", "show", name).out


def test_a_second_database_server_does_not_get_the_first_ones_data(cli):
    real_database()
    entries = {name: {"command": REAL, "args": [f"--db-path={name}.db"]} for name in ("real", "other")}
    write_json("mcp.json", {"mcpServers": entries})
    assert "the model answers for 'other'" in cli("clone", "mcp.json", "-o", "world.json").err
    world = json.loads(Path("world.json").read_text())
    assert (world["state"], world["servers"]["other"]["options"]) == ({"sql": "world.real.db"}, {"sqlite": False})


def writes(*queries):
    return [{"tool": "write_query", "arguments": {"query": query}} for query in queries]


@pytest.mark.parametrize(
    ("made", "reference", "ignore", "passes"),
    [
        (["INSERT INTO log VALUES ('a', 1)"], ["INSERT INTO log VALUES ('a', 2)"], ["log.at"], True),
        (["INSERT INTO log VALUES ('a', 1)"], ["INSERT INTO log VALUES ('b', 2)"], ["log.at"], False),
        (["INSERT INTO log VALUES ('a', 1), ('a', 3)"], ["INSERT INTO log VALUES ('a', 2)"], ["log.at"], False),
        (
            ["INSERT INTO people (name) VALUES ('a'), ('b')"],
            ["INSERT INTO people (name) VALUES ('b'), ('a')"],
            [],
            False,
        ),
        (
            ["INSERT INTO pets (name) VALUES ('a'), ('b')"],
            ["INSERT INTO pets (name) VALUES ('b'), ('a')"],
            ["*.id"],
            True,
        ),
        (['create table "t"(a int)'], ["CREATE TABLE t (a INT)"], [], True),
        (["CREATE TABLE t (a DEFAULT 'x')"], ["CREATE TABLE t (a DEFAULT 'X')"], [], False),
        ([], ["UPDATE peple SET age = 1"], [], None),
    ],
)
async def test_same_as_on_sql(made, reference, ignore, passes):
    twin(SEED + "CREATE TABLE log (what, at);", [{"kind": "state", "same_as": writes(*reference), "ignore": ignore}])
    async with started(task="task") as episode:
        for query in made:
            await ask(episode, query)
        summary = await episode.finish()
    assert summary.reward == passes
    assert passes is not None or "no such table: peple" in summary.error


@pytest.mark.parametrize("query", ["DELETE FROM people", "SELEC 1", "SELECT 1; SELECT 2"])
def test_a_query_that_is_no_select_is_refused_at_load(query):
    with pytest.raises(InputError, match="`query` is not one SELECT statement"):
        aw_bridge.open_world(twin(checks=[{"kind": "state", "query": query}]), model=ScriptedModel())


async def test_a_program_has_the_seeds_foreign_keys_and_must_end_its_transaction():
    Path("seed.sql").write_text("PRAGMA foreign_keys = ON;\n" + SEED)
    program = "def go(queries):\n    db.delete('orders', 'B7')\n    return [db.sql(query) for query in queries]\n"
    shop(program, [tool("go", "queries")], state={"sql": "seed.sql"})
    async with started() as episode:
        orphan = await episode.call("shop", "go", {"queries": ["INSERT INTO pets (owner) VALUES (9)"]})
        unended = await episode.call("shop", "go", {"queries": ["BEGIN", "DELETE FROM pets"]})
    assert re.search("shop.py:3: .*FOREIGN KEY constraint failed", orphan.text)
    assert ("left a SQL transaction open" in unended.text, unended.row_changes) == (True, [])


def test_a_copied_database_keeps_the_order_of_its_schema():
    with closing(sqlite3.connect("real.db")) as database:
        database.executescript("CREATE VIEW v AS SELECT 1; CREATE VIRTUAL TABLE f USING fts5(a);" + SEED)
        names = [{"name": name} for (name,) in database.execute("SELECT name FROM sqlite_master")]

    async def listed():
        async with started() as episode:
            return (await ask(episode, "SELECT name FROM sqlite_master")).text

    twin(state={"sql": "real.db"})
    assert anyio.run(listed) == str(names)


def test_on_the_real_server_a_check_asks_it_and_same_as_is_not_inferred_from_another_database():
    async def birthday(assignment):
        await assignment.call("db", "write_query", {"query": "UPDATE people SET age = age + 1 WHERE id = 1"})
        await assignment.call("db", "read_query", {"query": "SELECT age FROM people"})

    async def idle(assignment):
        async with Client(assignment.config["mcpServers"]["db"]["url"]) as client:
            await client.list_tools()

    def outcome(*checks, agent=birthday):
        twin(checks=[{"kind": "state", **check} for check in checks])
        return anyio.run(partial(aw_bridge.run, "world.yaml", agent, real=True, config="mcp.json")).episodes[0]

    real_database()
    write_json("mcp.json", {"mcpServers": {"db": {"command": REAL, "args": ["--db-path", "real.db"]}}})
    same, row = {"same_as": writes(UPDATE)}, {"table": "people", "where": {"name": "Ada"}, "fields": {"age": 37}}
    assert outcome(same, row).passed
    assert outcome(row, {"query": "SELECT * FROM report"}).problems == [
        "check state: people 1: age is 38, expected 37 (read back from the real server)",
        "check state: no such table: report (read back from the real server)",
    ]
    assert "step 2 shows that the real database differs" in outcome(same).error
    assert "age is 39" in outcome(row, agent=idle).problems[0]
