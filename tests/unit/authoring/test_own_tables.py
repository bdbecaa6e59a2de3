"""Search worlds from a user's tables and documents."""

import json
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import aw_bridge
from tests.support.corpora import tables_of, tasks_of
from tests.support.playing import playing

pytestmark = pytest.mark.anyio
CLEAN = 'name,zip,price,motto\nCaf\u00e9 Osk,01234,9.50,"Hot, and {value}"\nTarn Inn,99999,12.00,\n'
SHOPS = {
    "Caf\u00e9 Osk": {"zip": "01234", "price": "9.50", "motto": "Hot, and {value}"},
    "Tarn Inn": {"zip": "99999", "price": "12.00", "motto": None},
}
SEMICOLONS = CLEAN.replace(",", ";").replace("Hot;", "Hot,").replace('"', "")


async def read(*sources, **more):
    await aw_bridge.generate_world("w.yaml", sources=sources, exact=True, seed=1, force=True, **more)
    return tables_of()


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8"),
        (CLEAN.replace("\n", "\r\n"), "utf-8-sig"),
        (CLEAN.replace("\n", "\r"), "utf-8"),
        (SEMICOLONS, "utf-8"),
        (SEMICOLONS.replace(";", "\t"), "utf-16"),
        ("sep=;\n" + SEMICOLONS, "utf-8"),
        ("Shops, as of May;;;\n;;;\n" + SEMICOLONS + ";;;\n\nExported by Ines;;;\n", "utf-8"),
        (
            "Our shops\nExported,2026-05-01\n\n" + CLEAN.replace("\nTarn", "\n\n,,,\nname,zip,price,motto\nTarn"),
            "utf-8",
        ),
        (CLEAN.replace("12.00,", "12.00,NULL").replace(",9", " , 9").replace("\u00e9", "e\u0301"), "utf-8"),
        ("," + CLEAN.replace("\nC", "\n0,C").replace("\nT", "\n1,T"), "utf-8"),
        (CLEAN.replace("\n", ",,\n"), "utf-8"),
        ("Shops, prices, spring\n" + CLEAN + "Total,,21.50,\nSource: Ines, 2026\n", "utf-8"),
        ("```csv\n" + CLEAN + "```\n", "utf-8"),
    ],
)
async def test_a_table_as_people_save_it_reads_like_a_clean_one(text, encoding):
    Path("shops.csv").write_bytes(text.encode(encoding))
    assert await read("shops.csv") == {"shops": SHOPS}


async def test_another_encoding_is_named_and_never_guessed():
    Path("shops.csv").write_bytes(CLEAN.encode("cp1252"))
    with pytest.raises(aw_bridge.InputError, match=r"shops.csv:2: this is not UTF-8.*--encoding cp1252"):
        await read("shops.csv")
    assert await read("shops.csv", encoding="cp1252") == {"shops": SHOPS}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.csv", "name,zip\nOsk,1,2\nTarn,3\nHolm,4\n", "t.csv:2: '2' is in column 3"),
        ("t.csv", 'name,zip\nOsk,1\n"Tarn,3\nHolm,4\n', "t.csv:3: a quote is not closed"),
        ("t.csv", "name,Zip,zip\nOsk,1,2\n", "'Zip' and 'zip' have one name"),
        ("t.csv", "Osk,1\nTarn,2\n", "needs a header"),
        ("t.csv", "name\nOsk\n", "no table with two columns"),
        ("t.csv", "name,zip\n", "There is no row"),
        ("t.jsonl", '{"name": "Osk"}\n{"name"\n', "t.jsonl:2: this line is not valid JSON"),
        ("t.db", "name,zip\n" * 99, "can't be read as SQLite"),
        ("t.xlsx", "PK", "Save a spreadsheet as CSV"),
    ],
)
def test_what_cant_be_read_names_its_cause(cli, name, text, message):
    Path(name).write_text(text)
    assert message in cli.error("generate", "world", "--from", name, "-o", "w.yaml")
    assert not Path("w.yaml").exists()


@pytest.mark.parametrize(
    ("files", "names"),
    [
        ({"t.csv": "Report,Q1 2024\n\nname,price\nApple,3\nPear,4\n\nFrom the shop"}, ["Apple", "Pear"]),
        ({"t.csv": "name,change,change %\n\nApple,3,1\nPear,4,2"}, ["Apple", "Pear"]),
        ({"t.csv": "id,first_name,last_name,title\n1,Ann,Lee,Ms\n2,Bo,Lee,Ms"}, ["Ann Lee", "Bo Lee"]),
        ({"orders.csv": "order_id,customer,total\n7,Ann,3\n8,Bo,4"}, ["order 7", "order 8"]),
        ({"gdp.csv": "country,year,gdp\nOsk,2020,3\nOsk,2021,4"}, ["Osk (2020)", "Osk (2021)"]),
        ({"a_1.csv": "name,x,y\nAcme,5,6", "a_2.csv": "name,x,y\nAcme,7,8"}, ["Acme (a 1)", "Acme (a 2)"]),
        ({"a.csv": "name,x\nAcme,5", "tags.csv": "name,note\nred,\nblue,"}, ["Acme", "blue", "red"]),
        ({"t.json": '{"K1": {"x": 1, "y": 2}, "K2": {"x": 3, "y": 4}}'}, ["K1", "K2"]),
        ({"t.json": '{"n": 1, "shops": [{"name": "Osk", "x": 1}, null]}'}, ["Osk"]),
    ],
)
async def test_each_row_gets_a_name_that_means_it_alone(files, names):
    for name, text in files.items():
        Path(name).write_text(text)
    assert [name for table in (await read(*files)).values() for name in table] == names
    async with playing("w.yaml") as play:
        for task in tasks_of():
            assert (await (await play.simulator.start(task["id"])).finish(answer=task["solution"]["answer"])).passed


async def test_only_a_column_of_ids_links_also_with_gaps_and_strays():
    Path("customers.csv").write_text("id,name,manager_id\n1,Ann,\n2,Bo,1.0\n")
    Path("orders.csv").write_text("id,customer_id,visits_per_customer\n1,1.0,2\n2,2.0,1\n3,9,1\n")
    tables = await read("customers.csv", "orders.csv")
    assert tables["customers"]["Bo"]["manager"] == "Ann"
    assert [tuple(row.values()) for row in tables["orders"].values()] == [
        ("Ann", "2"),
        ("Bo", "1"),
        ("customer 9", "1"),
    ]


PORTS = [(1, "Osk", 1201), (2, "Holm", 1377)]
SHIPS = [(n, name, 1 + n // 5, 1990 + n) for n, name in enumerate(["Tern", "Gull", "Auk", "Skua", "Tern", "Eider"], 1)]


def as_csv():
    for name, header, rows in (("ports", "id,name,founded", PORTS), ("ships", "id,name,port_id,launchYear", SHIPS)):
        Path(f"data/{name}.csv").write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))


def as_json_lines():
    for name, header, rows in (("ports", "id name founded", PORTS), ("ships", "id name portId launch_year", SHIPS)):
        lines = (json.dumps(dict(zip(header.split(), row, strict=True))) for row in rows)
        Path(f"data/{name}.jsonl").write_text("\n".join(lines))


def as_sqlite():
    with closing(sqlite3.connect("data/fleet #1.db")) as file, file:
        file.execute("CREATE TABLE ports (id INTEGER PRIMARY KEY, name, founded)")
        file.execute("CREATE TABLE ships (id, name, port REFERENCES ports, [launch year])")
        file.execute("CREATE VIRTUAL TABLE notes USING fts5(text)")
        file.executemany("INSERT INTO ports VALUES (?, ?, ?)", PORTS)
        file.executemany("INSERT INTO ships VALUES (?, ?, ?, ?)", SHIPS)


@pytest.mark.parametrize("save", [as_csv, as_json_lines, as_sqlite])
async def test_tables_are_linked_and_their_questions_can_be_solved(save):
    Path("data").mkdir()
    save()
    ships = (await read("data"))["ships"]
    assert ships["Tern (1)"] == {"id": "1", "port": "Osk", "launch_year": "1991"}
    assert ships["Tern (5)"]["port"] == "Holm"
    assert {task["id"].split("-")[0] for task in tasks_of()} == {"lookup", "hops", "wide"}
    async with playing("w.yaml") as play:
        for task in tasks_of():
            play.episode, [check] = await play.simulator.start(task["id"]), task["checks"]
            seen = [(await play.exact(call["tool"], **call["arguments"])).text for call in task["solution"]["calls"]]
            for value in check.get("items") or [value for row in check["table"]["rows"] for value in row]:
                assert any(value in text for text in seen)
            assert (await play.episode.finish(answer=task["solution"]["answer"])).passed


async def test_documents_are_served_as_they_are_page_by_page_even_with_a_model():
    paragraphs = [f"Paragraph {n} is about kilns. " + "Clay is fired. " * 30 for n in range(20)]
    paragraphs[17] = "The glaze of Tarn needs 1240 degrees."
    Path("kilns.md").write_text("# On kilns\r\n\r\n" + "\r\n\r\n".join(map(str.strip, paragraphs)))
    Path("notes.jsonl").write_text(json.dumps({"title": "\u78e8\u574a", "text": "\u6c34\u8f66\u78e8\u574a\u3002" * 50}))
    await aw_bridge.generate_world("w.yaml", sources=["kilns.md", "notes.jsonl"])
    async with playing("w.yaml") as play:
        hits = (await play.exact("web_search", query="glazes degrees")).text
        assert "Title: On kilns, page 2 of 2\nSnippet: The glaze of Tarn needs 1240 degrees." in hits
        first = (await play.exact("web_extractor", url=(url := hits.split()[1]).removesuffix("/2"))).text
        second = (await play.exact("web_extractor", url=url)).text
        assert "Title: \u78e8\u574a" in (await play.exact("web_search", query="\u6c34\u8f66")).text
    assert first.endswith(f"[Next page]({url})")
    assert re.findall(r"Paragraph (\d+)", first + second) == [str(n) for n in range(20) if n != 17]
