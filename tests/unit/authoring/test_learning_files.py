"""`clone --from-episodes` with `--records`, and what it does to the files that a user already has."""

import gzip
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from aw_bridge.authoring.from_recordings import learn as learning
from aw_bridge.testing import ScriptedModel
from aw_bridge.util.errors import InputError
from tests.support.real import STORE, TOOLS, recorded
from tests.support.worlds import write_json
from tests.unit.authoring.test_learning import learnt, played

ORDERS = [{"id": f"B{n}", "status": "delivered", "total": 10 + n} for n in range(60)]
SQL = "CREATE TABLE orders (id TEXT PRIMARY KEY, status TEXT, total INTEGER);" + "".join(
    f"INSERT INTO orders VALUES ('{row['id']}', 'delivered', {row['total']});" for row in ORDERS
)
CSV = "id,status,total\n" + "".join(f"{row['id']},delivered,{row['total']}\n" for row in ORDERS)
MINE = '# Mine, with a café.\ndef refund_order(id):\n    return "Mine."  # keep\n'
CLONE = "clone", "-o", "world.yaml", "--from-episodes"


@pytest.fixture(autouse=True)
def episodes(cli):
    for number in range(6):
        rows = ORDERS[number * 3 : number * 3 + 3]
        recorded(f"e{number}", *(("get_order", {"id": row["id"]}, json.dumps(row)) for row in rows))


def files():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}


def dump(name, content):
    if name.endswith(".db"):
        with closing(sqlite3.connect(name)) as database:
            database.executescript(content)
    else:
        data = (content if isinstance(content, str) else json.dumps(content)).encode()
        Path(name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    return name


def own_world(program="shop.py", more=""):
    tools = json.dumps(TOOLS)
    Path("world.yaml").write_text(f"servers:\n  shop:\n    tools: {tools}\n    program: {program}\n{more}")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("db.json", {"orders": ORDERS}),
        ("db.json.gz", {"orders": ORDERS}),
        ("orders.json", ORDERS),
        ("orders.json", {row["id"]: row for row in ORDERS}),
        ("orders.csv", CSV),
        ("orders.csv.gz", CSV),
        ("seed.sql", SQL),
        ("shop.db", SQL),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_a_dump_makes_rows_exact_that_no_episode_read_and_a_second_run_changes_nothing(cli, name, content):
    report, world = learnt(cli, "--records", dump(name, content))
    assert (list(world.state.tables["orders"].rows), world.state.partial) == (ORDERS, [])
    assert (report["coverage"]["exact"], report["coverage"]["predicted"]) == (6, 0)
    [step] = played(ScriptedModel(), ("get_order", {"id": "B59"}))
    assert (json.loads(step.text), step.exactness) == (ORDERS[59], "exact")

    before = files()
    assert "show nothing" in cli(*CLONE, "--records", name).out
    assert files() == before


def test_a_second_run_with_no_dump_changes_nothing(cli):
    assert learnt(cli)[0]["functions"] == {"shop": ["get_order"]}
    before = files()
    cli(*CLONE)
    assert files() == before


def test_learning_from_more_episodes_says_that_earlier_functions_stay(cli):
    assert learnt(cli)[0]["not_relearnt"] == learnt(cli)[0]["not_relearnt"] == {}
    program = Path("world.shop.py").read_text()
    out = cli(*CLONE, "--all-episodes").out
    assert "already had its tables and 1 learnt function" in out
    assert "give -o a new file" in out
    assert Path("world.shop.py").read_text() == program
    assert "already had" not in cli("clone", "-o", "new.yaml", "--from-episodes", "--all-episodes").out


def test_rows_get_a_key_that_is_their_own(cli):
    tables = {"users": [{"team_id": 1, "user_id": 7}, {"team_id": 2, "user_id": 8}], "log": [{"n": 1}, {"n": 1}]}
    _, world = learnt(cli, "--records", dump("db.json", tables))
    assert (world.state.keys["users"], world.state.records["log"]) == ("user_id", {"1": {"n": 1}, "2": {"n": 1}})


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("db.json", b'{"orders": [', "db.json:1"),
        ("db.json", b"{}", "db.json has no records"),
        ("db.json.gz", b"plain", "db.json.gz: can't unzip it"),
        ("db.json.gz", gzip.compress(b'{"orders": [')[:-4], "db.json.gz: can't unzip it"),
        ("db.json.gz", gzip.compress(b'{"orders": ['), "db.json.gz:1"),
        ("seed.sql", b"CREATE orders;", "seed.sql"),
        ("shop.db", b"plain", "shop.db is not a SQLite database"),
        ("shop.db", b"SQLite format 3\0" + b"x" * 200, "shop.db"),
    ],
    ids=range(8),
)
def test_a_bad_dump_is_named_and_leaves_no_world(cli, name, content, message):
    Path(name).write_bytes(content)
    assert message in cli.error(*CLONE, "--records", name)
    assert list(files()) == [name]


def test_a_dump_joins_a_worlds_tables_and_replaces_none(cli):
    Path("shop.py").write_text('def refund_order(id):\n    db.put("orders", id, {"id": id})\n')
    own_world(more="state:\n  records:\n    users: [{id: kim}]  # mine\n")
    before = files() | {"users.json": b'[{"id": "sam"}]'}
    assert "already has a table 'users'" in cli.error(*CLONE, "--records", dump("users.json", [{"id": "sam"}]))
    assert files() == before
    _, world = learnt(cli, "--records", dump("orders.json", ORDERS))
    assert world.state.records == {"users": [{"id": "kim"}], "orders": ORDERS}
    assert "# mine" in Path("world.yaml").read_text()


def test_files_that_the_world_does_not_name_are_not_replaced(cli):
    for name in ("world.shop.py", "world.orders.json"):
        Path(name).write_text("mine")
    _, world = learnt(cli, "--records", dump("orders.json", ORDERS))
    assert (files()["world.shop.py"], files()["world.orders.json"]) == (b"mine", b"mine")
    assert (world.servers["shop"].program.file, world.state.records) == ("world.shop-2.py", {"orders": ORDERS})


@pytest.mark.parametrize(("newline", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig")])
def test_a_users_program_is_only_added_to(cli, newline, encoding):
    Path("real.py").write_bytes(mine := MINE.replace("\n", newline).encode(encoding))
    Path("real.py").chmod(0o600)
    Path("shop.py").symlink_to("real.py")
    own_world()
    learnt(cli)
    after = Path("real.py").read_bytes()
    assert after.startswith(mine)
    assert f"@learnt{newline}def get_order(id):{newline}".encode() in after
    assert (Path("shop.py").is_symlink(), Path("real.py").stat().st_mode & 0o777) == (True, 0o600)
    steps = played(ScriptedModel(), ("get_order", {"id": "B1"}), ("refund_order", {"id": "B1"}))
    assert [step.text for step in steps] == [json.dumps(ORDERS[1]), "Mine."]


def test_a_program_inside_the_world_stays_there(cli):
    own_world(json.dumps({"source": MINE, "file": "inline"}))
    source = learnt(cli)[1].servers["shop"].program.source
    assert (source.startswith(MINE), "def get_order" in source, list(Path().glob("*.py"))) == (True, True, [])


def test_a_program_that_two_servers_share_is_left_alone(cli):
    Path("shop.py").write_text(MINE)
    write_json("world.yaml", {"servers": {name: {"tools": TOOLS, "program": "shop.py"} for name in ("shop", "other")}})
    assert learnt(cli)[0]["functions"] == {}
    assert Path("shop.py").read_text() == MINE


def test_an_edit_that_is_made_while_learning_is_not_lost():
    Path("shop.py").write_text(MINE)
    own_world()
    before = files() | {"shop.py": b"# Edited.\n"}

    def slow_author(*job):
        Path("shop.py").write_text("# Edited.\n")

    with pytest.raises(InputError, match="was edited while"):
        learning.learn(Path("world.yaml"), STORE, [], author=slow_author)
    assert files() == before


def test_a_failure_halfway_leaves_every_file_as_it_was(cli):
    Path("shop.py").write_text(MINE)
    own_world()
    Path("world.shop.reads.jsonl").mkdir()  # the last file to be written
    dump("orders.json", ORDERS)
    before = files()
    assert "world.shop.reads.jsonl: can't write it" in cli.error(*CLONE, "--records", "orders.json")
    assert files() == before


@pytest.mark.parametrize(("flags", "held_out"), [((), ["e4", "e5"]), (("--all-episodes",), [])])
def test_the_newest_third_is_held_out_unless_all_episodes_are_asked_for(cli, flags, held_out):
    own_world()
    Path("shop.py").write_text(MINE)
    assert cli.json(*CLONE, *flags)["learnt"]["held_out"] == held_out


@pytest.mark.parametrize(
    ("rows", "found"),
    [
        (ORDERS, []),
        (ORDERS[:9], ['episode e3 shows the row "B9" of orders, which the records lack']),
        (
            [row | {"total": 1} if row["id"] == "B4" else row for row in ORDERS],
            ['episode e1 shows total 14 in the row "B4" of orders, where the records have 1'],
        ),
    ],
)
def test_a_dump_that_disagrees_with_the_first_reads_is_reported(cli, rows, found):
    own_world()
    Path("shop.py").write_text(MINE)
    assert cli.json(*CLONE, "--records", dump("db.json", {"orders": rows}))["learnt"]["dump_disagreements"] == found
