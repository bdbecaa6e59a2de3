"""`generate world`, and searching what it makes."""

import json
import re
import sys
from pathlib import Path

import pytest

import aw_bridge
from aw_bridge.authoring.generate.search.design import built_in_names
from aw_bridge.testing import ScriptedModel
from tests.support.corpora import tables_of, tasks_of
from tests.support.playing import playing
from tests.support.processes import ROOT, run
from tests.support.worlds import text_of, write_json

pytestmark = pytest.mark.anyio
MILLS = {
    "topic": "mills",
    "tables": [
        {
            "singular": "mill",
            "plural": "mills",
            "names": ["{word} Mill"],
            "columns": [
                {"label": "building year", "between": [1700, 1900], "sentences": ["{it} was built in {value}."]},
                {"label": "grain", "choices": ["barley", "spelt", "millet"], "sentences": ["{it} grinds {value}."]},
            ],
        }
    ],
}


def saved(name):
    return [Path(f"{name}{suffix}").read_bytes() for suffix in (".yaml", ".tasks.jsonl", ".corpus.db")]


def test_the_same_seed_gives_the_same_world_also_in_other_processes(cli):
    many = ("generate", "world", "--count", "3", "--jobs", "2", "--seed", "7", "-o", "many", "--json")
    report = json.loads(run(sys.executable, "-m", "aw_bridge", *many).stdout)
    cli("generate", "world", "--seed", 8, "-o", "world-8.yaml")
    assert saved("world-8") == saved("many/world-8")
    assert tables_of("many/world-7") != tables_of("many/world-8")
    assert all(300 <= world["rows"] <= 500 and world["tasks"] == 20 for world in report["worlds"])


class Reader:
    """Works a question out from its prompt, and insists that the tools show each fact that it uses."""

    def __init__(self, play, tables):
        self.play, self.rows = play, {name: row for table in tables.values() for name, row in table.items()}
        self.results = []

    async def _text(self, tool, **arguments):
        self.results.append((await self.play.exact(tool, **arguments)).text)
        return self.results[-1]

    async def fact(self, name, label):
        value, hits = self.rows[name][label.replace(" ", "_")], await self._text("web_search", query=f"{name} {label}")
        url = re.search(rf"(\S+)\nTitle: {name}: .*{label}", hits)[1]
        told = (await self._text("web_extractor", url=url)).split("\n\n")[3].split(". ")
        assert any(name in sentence and value in sentence for sentence in told)
        return value

    async def members(self, kind, label, value):
        hits, told = await self._text("web_search", query=f"every {kind} by {label} {value}"), ""
        link = re.search(rf"(\S+)\nTitle: List of .* by {label}: {value}(?:, page 1 | -)", hits)
        while link:
            told += (page := await self._text("web_extractor", url=link[1]))
            link = re.search(r"\[Next page\]\((.+)\)", page)
        return sorted(name for name in self.rows if re.search(rf"\b{name}\b", told) and name != value)

    async def solve(self, prompt):
        if wide := re.match(r"List every (.+) whose (.+) is (.+)\. Give .*: (.+)", prompt):
            columns, names = wide[4].split(" | "), await self.members(*wide.groups()[:3])
            rows = [[name, *[await self.fact(name, label) for label in columns[1:]]] for name in names]
            return {"table": {"columns": columns, "rows": rows}}
        if pair := re.match(r"What are the (.+) and the (.+) of (.+)\?", prompt):
            return {"items": [await self.fact(pair[3], label) for label in pair.groups()[:2]], "ordered": True}
        labels, value = re.match(r"What is the (.+) of (.+)\?", prompt).groups()
        for label in reversed(labels.split(" of the ")):
            value = await self.fact(value, label)
        return {"items": [value]}


@pytest.mark.parametrize("design", built_in_names())
async def test_every_question_can_be_answered_through_the_tools_and_no_one_result_answers_it(design):
    await aw_bridge.generate_world("w.yaml", design=design, exact=True, seed=3)
    tasks = tasks_of()
    assert {task["id"].split("-")[0] for task in tasks} == {"lookup", "hops", "wide"}
    async with playing("w.yaml") as play:
        for task in tasks:
            play.episode = await play.simulator.start(task["id"])
            reader = Reader(play, tables_of())
            [check] = task["checks"]
            assert {"kind": "answer"} | await reader.solve(task["prompt"]) == check
            hits = (await play.exact("web_search", query=task["prompt"])).text
            if "table" in check:
                wanted = [value for row in check["table"]["rows"] for value in row]
            else:
                wanted = [re.search(r".* of (.+)\?", task["prompt"])[1], *check["items"]]
            # Later results of a chain are for a name that the question does not have.
            for result in [hits, *reader.results[: 2 if task["id"].startswith("hops") else None]]:
                facts = re.sub(r"(?m)^(Date:|Published|\[\d+\]) .*", "", result)
                if task["id"].startswith("hops"):  # the titles of other lists may have the name by chance
                    facts = re.sub(r"(?m)^(Title: List of|Snippet: Every) .*", "", facts)
                assert not all(re.search(rf"\b{value}\b", facts) for value in wanted), task["prompt"]
            assert (await play.episode.finish(answer=task["solution"]["answer"])).passed


@pytest.fixture
async def mill():
    """The name of one, its year, and the URL of the page that has this."""
    await aw_bridge.generate_world("w.yaml", design=write_json("mills.json", MILLS), rows=20, seed=1)
    task = tasks_of()[0]
    name = re.search(r"of (\w+ Mill)", task["prompt"])[1]
    return name, tables_of()["mills"][name]["building_year"], task["solution"]["calls"][1]["arguments"]["url"]


async def test_the_model_words_just_the_retrieved_facts_and_a_url_stays_the_same(mill):
    name, year, url = mill
    async with playing("w.yaml") as play:
        page = await play.predicted(f"Builders finished {name} in {year}.", "web_extractor", url=url)
        assert page.text.endswith(f"\n\nBuilders finished {name} in {year}.")
        assert re.findall(r"\w+ Mill (?:was built|grinds)", text_of(play.model.requests[0])) == [f"{name} was built"]
        again = await play.exact("web_extractor", url=url.replace("https://", "http://www.") + "/#top")
        hits = await play.exact("web_search", query=f"{name.split()[0]} building year")
        missing = await play.exact("web_extractor", url=url + "s")
    assert again.text == page.text
    assert f"Snippet: Builders finished {name} in {year}." in hits.text
    assert (missing.is_error, missing.text) == (True, f"Error: 404 Not Found: {url}s")


@pytest.mark.parametrize(
    "wrong",
    [
        "{name} was built in 1492.",
        "{name} was built in {year}, and has 12 sails.",
        "{name} was not built in {year}.",
        "{name} was built in {year} by Ansa Kord.",
        "{name} was built in {year} and grinds spelt.",
        "Error: the page is gone.",
    ],
)
async def test_a_reply_that_contradicts_the_database_is_asked_for_again(mill, wrong):
    name, year, url = mill
    async with playing("w.yaml") as play:
        right = f"{name} dates from {year}."
        page = await play.predicted(
            [wrong.format(name=name, year=year), f"## Key Facts\n{right}"], "web_extractor", url=url
        )
    assert page.text.endswith(f"\n\n{right}")


async def test_a_model_that_keeps_contradicting_never_reaches_the_agent(mill):
    async with playing("w.yaml") as play:
        step = await play.any("web_extractor", url=mill[2])
    assert step.source == "simulator_error"
    assert "contradicts the database" in step.text


@pytest.mark.parametrize(
    "query", ['" OR 1; DROP TABLE _pages --', "NEAR(a b) title: * ^ -", "\0 \u78e8\u574a", "a " * 9999]
)
async def test_a_query_stays_text(query):
    await aw_bridge.generate_world("w.yaml", rows=20, exact=True, seed=1)
    async with playing("w.yaml") as play:
        assert not (await play.exact("web_search", query=query)).is_error


async def test_an_episode_does_not_go_on_with_another_corpus():
    await aw_bridge.generate_world("w.yaml", rows=20, exact=True, seed=91)
    async with aw_bridge.open_world("w.yaml", model=ScriptedModel()) as world:
        episode = await world.start()
        await aw_bridge.generate_world("w.yaml", rows=20, exact=True, seed=92, force=True)
        step = await episode.call("search", "web_search", {"query": "year"})
    assert "has been replaced since the episode began" in step.text


def designer(request):
    """Its first category has one value, and it never gets a sentence about a link right."""
    question = request.messages[-1]["content"]
    if "kinds of thing" in question:
        kinds = [{"singular": kind, "plural": f"{kind}s"} for kind in ("valley", "dairy", "dairy", "cheese")]
        return f"<think>{{no}}</think>Here:\n```json\n{json.dumps({'kinds': kinds})}\n```"
    if "Name a number" in question:
        return json.dumps(
            {"label": next(x for x in ("age", "size", "rank") if x not in question), "low": 1, "high": 900}
        )
    if "Name a category" in question:
        return json.dumps({"label": "smell", "values": ["hay"] * 6 if "every valley" in question else list("abcd")})
    if "What is that" in question:
        return json.dumps({"label": "origin"})
    name, value = re.findall(r": (.+)", question)
    return json.dumps({"sentence": f"{name} scores {value}." if value.isdigit() else f"{name} is from Paris."})


async def test_a_model_designs_a_topic_and_what_is_unusable_is_counted():
    model = ScriptedModel("not JSON", designer, name="designer")
    report = await aw_bridge.generate_world("w.yaml", topic="cheese", model=model, rows=60, exact=True, seed=1)
    tables = tables_of()
    assert {name: list(next(iter(rows.values()))) for name, rows in tables.items()} == {
        "valleys": ["age", "size", "rank"],
        "dairys": ["origin", "age", "smell", "size", "rank"],
        "cheeses": ["origin", "valley", "age", "smell", "size", "rank"],
    }
    assert all(row["origin"] in tables["dairys"] for row in tables["cheeses"].values())
    assert (report.replies, report.unusable) == (len(model.requests), 1 + 3 + 3 + 5 * 3)
    assert {task["made_by"] for task in tasks_of()} == {"designer"}
    assert "Paris" not in Path(report.design).read_text()
    await aw_bridge.generate_world("again/w.yaml", design=report.design, rows=60, exact=True, seed=1)
    assert saved("again/w") == saved("w")


async def test_no_world_is_written_without_a_usable_design():
    with pytest.raises(aw_bridge.ModelError, match="could not design the tables: the reply is no JSON object"):
        await aw_bridge.generate_world("w.yaml", topic="cheese", model=ScriptedModel(lambda _: "Gladly!"))
    assert not list(Path().glob("w.*"))


def test_bad_input_names_its_cause_and_nothing_is_replaced(cli):
    make = ("generate", "world", "-o", "w.yaml")
    assert "--rows is from 20" in cli.error(*make, "--rows", 3, "--topic", "x")
    assert "generate tasks swe" in cli.error(*make, "--domain", "swe")
    assert "Did you mean 'music'?" in cli.error(*make, "--design", "musik")
    assert "Give one of them" in cli.error(*make, "--design", "music", "--topic", "x")
    Path("d.json").write_text(json.dumps(MILLS, indent=1).replace("{value}.", "{valve}.", 1))
    assert re.search(
        r"d.json:\d+: .*sentences.* with \{it\} and \{value\} once", cli.error(*make, "--design", "d.json")
    )
    Path("w.tasks.jsonl").write_text("mine")
    assert "w.tasks.jsonl already exists" in cli.error(*make)
    assert sorted(path.name for path in Path().glob("*w.*")) == ["w.tasks.jsonl"]


def test_the_example_agent_runs_on_a_split(cli, provider):
    cli("generate", "world", "--exact", "--questions", 3, "--test-share", 0.3, "--seed", 2, "-o", "w.yaml")
    tests = [task for task in tasks_of() if task["split"] == "test"]
    agent = (sys.executable, ROOT / "examples/search/agent.py", "{config}", "{task}")
    report = cli.json(
        "run", "w.yaml", "--split", "test", "--policy-url", provider.url, "--answer", "stdout", "--", *agent, code=1
    )
    assert 0 < len(tests) < 3
    assert [(each["task"], each["status"]) for each in report["episodes"]] == [(t["id"], "completed") for t in tests]
    assert all(episode["step_count"] >= 2 for episode in report["episodes"])
