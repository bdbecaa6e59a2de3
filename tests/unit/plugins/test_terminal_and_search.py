import pytest

from tests.support.playing import playing, project

pytestmark = pytest.mark.anyio

PROMPT = "root@box:/app# "
FILES = {"a.txt": "top\n", "src/a.txt": "inner\n"}
HIT = "[1] https://a.example/x\nTitle: A\nSnippet: Some text.\nDate: 2025-01-01"


@pytest.mark.parametrize(
    ("command", "screen", "output"),
    [
        ("ls", f"{PROMPT}ls\na.txt  src\n{PROMPT}", "a.txt  src"),
        ("ls", f"{PROMPT}ls\nearlier\n{PROMPT}ls\n  now\n{PROMPT}", "  now"),
        ("true", f"{PROMPT}true\n{PROMPT}", ""),
        ("printf hi", f"{PROMPT}printf hi\nhi{PROMPT}", "hi"),
        ("cat <<E\n> q\nE", f"{PROMPT}cat <<E\n> > q\n> E\n> q\n{PROMPT}", "> q"),
        ("pwd\npwd", f"(venv) {PROMPT}pwd\n/app\n(venv) {PROMPT}pwd\n/app\n(venv) {PROMPT}", "/app\n/app"),
        (f"echo {'x' * 60}", f"{PROMPT}echo {'x' * 40}\n{'x' * 20}\n{'x' * 60}\n{PROMPT}", "x" * 60),
        ("ls", "/app # ls\na.txt\n/app # ", "a.txt"),
        ("echo 'Sure, I can help'", "Sure, I can help", "Sure, I can help"),
        ("cat log", "Error: disk full\n$ make\n# done", "Error: disk full\n$ make\n# done"),
    ],
)
async def test_bash_returns_the_output_alone(command, screen, output):
    async with playing("terminal") as terminal:
        step = await terminal.predicted(screen, "bash", command=command)
    assert (step.text, step.is_error) == (output, False)


async def test_the_first_turn_has_the_screen_and_history_has_whole_screens():
    async with playing("terminal") as terminal:
        await terminal.predicted(f"{PROMPT}pwd\n/app\n{PROMPT}", "bash", command="pwd")
        assert "**Current State:**\nroot@web-1:/app#\n" in terminal.last_turn
        await terminal.predicted(['[{"keystrokes": "ls"}]', "^C"], "send_keystrokes", keystrokes="C-c")
        assert terminal.last_turn.startswith(
            '### Turn 2\n**Action:**\n```json\n[\n  {\n    "keystrokes": "C-c",\n    "duration": 1.0\n  }\n]'
        )
        assert f"{PROMPT}pwd\n/app" in terminal.model.requests[-1].messages[2]["content"]


async def test_keys_typed_into_a_program_are_not_taken_for_a_command():
    async with playing(project(FILES, "terminal", "swe")) as world:
        await world.predicted(f"{PROMPT}ls\na.txt\n{PROMPT}", "send_keystrokes", keystrokes="ls\n")
        await world.exact("read_file", file_path="/app/a.txt")
        assert (await world.predicted("top\n~\n~", "send_keystrokes", keystrokes="vi a.txt\n")).text == "top\n~\n~"
        await world.predicted("top", "read_file", file_path="/app/a.txt")
        await world.predicted("~\n~", "send_keystrokes", keystrokes="ls\n")
        await world.predicted("other", "read_file", file_path="/app/a.txt")


async def test_a_prompt_settles_which_folder_the_shell_is_in():
    async with playing(project(FILES, "terminal", "swe")) as world:
        await world.predicted("root@box:/app/src# ", "bash", command="cd $SOURCES")
        await world.predicted("", "bash", command="rm a.txt")
        await world.exact("read_file", file_path="/app/a.txt")
        await world.predicted("File not found", "read_file", file_path="/app/src/a.txt")


async def test_a_servers_own_shell_tool_forgets_like_ours():
    world = project(FILES, "terminal", "swe")
    world["servers"]["terminal"]["tools"] = [{"name": "execute"}]
    async with playing(world) as world:
        await world.predicted("top", "execute", command="cat a.txt")
        await world.predicted("", "execute", command="rm /app/src/a.txt")
        await world.exact("read_file", file_path="/app/a.txt")
        await world.predicted("File not found", "read_file", file_path="/app/src/a.txt")


async def test_hits_are_checked_and_a_second_attempt_is_held_to_a_schema():
    second = '{"hits": [{"url": "https://a.example/x", "title": "A", "snippet": "Some\\ntext.", "date": "2025-01-01"}]}'
    async with playing("search") as search:
        assert (await search.predicted(HIT, "web_search", queries=["a", "b"])).text == HIT
        assert (await search.predicted(["It carries 340.", second], "web_search", query="ferry")).text == HIT
        assert "hits" in search.model.requests[-1].schema["properties"]
        assert (await search.predicted([HIT, "# A"], "web_extractor", url="https://a.example/x")).text == "# A"
        assert (await search.predicted("Error: HTTP 404", "web_extractor", url="https://a.example/y")).is_error
        assert (await search.exact("web_search")).is_error


async def test_a_sibling_tools_arguments_are_ignored():
    async with playing("search") as search:
        assert (await search.predicted("# A", "web_extractor", url="https://a.example/", queries=None)).text == "# A"
        assert (await search.exact("web_search", url="https://a.example/")).is_error


@pytest.mark.parametrize(
    "reply", ["[1] **Title:** A\nURL: https://a.example/", "Your search did not match any documents."]
)
async def test_hits_may_vary_a_little(reply):
    async with playing("search") as search:
        assert (await search.predicted(reply, "web_search", query="a")).text == reply


@pytest.mark.parametrize(
    ("tool", "server"),
    [
        ({"outputSchema": {"type": "object"}}, {}),
        ({}, {"examples": [{"tool": "web_search", "observation": {"found": []}}]}),
    ],
)
async def test_a_servers_own_search_keeps_its_own_format(tool, server):
    world = {"servers": {"s": {"domain": "search", "tools": [{"name": "web_search", **tool}], **server}}}
    async with playing(world) as search:
        assert (await search.predicted('{"found": [1]}', "web_search", query="a")).text == '{"found": [1]}'


async def test_the_memory_is_exact():
    async with playing("search") as search:
        for arguments, text in [
            (
                {"operation": "add", "dict": {"a": 1, "keys": None}},
                'Successfully added items of ["a", "keys"] to memory.',
            ),
            ({"operation": "update", "dict": {"a": ["é"]}}, 'Successfully updated items of ["a"] in memory.'),
            ({"operation": "retrieve", "key_list": ["a", "z"]}, '{"a": ["é"]}\nKey not found: z'),
            ({"operation": "remove", "key_list": ["a"]}, 'Successfully removed items of ["a"] from memory.'),
            ({"operation": "retrieve_all"}, '{"keys": null}'),
            ({"operation": "remove_all"}, "Successfully cleared all memory."),
            ({"operation": "retrieve_all"}, "{}"),
            ({"operation": "add"}, "Error: `dict` is required for the operation 'add'."),
        ]:
            assert (await search.exact("dict_memory", **arguments)).text == text


async def test_a_small_model_gets_a_primer_with_the_worlds_instruction_and_the_history_stays_whole():
    async with playing(project(FILES, "terminal", instructions="The disk is full."), "tiny-1b") as terminal:
        await terminal.predicted("top", "bash", command="cat a.txt")
        assert terminal.last_turn == "File a.txt:\ntop\n$ cat a.txt"
        assert "The disk is full." in terminal.model.requests[0].messages[0]["content"]
        await terminal.predicted("/app", "bash", command="pwd")
        assert [message["content"] for message in terminal.model.requests[1].messages[-3:]] == [
            "$ cat a.txt",
            "top",
            "$ pwd\n# In: /app",
        ]
