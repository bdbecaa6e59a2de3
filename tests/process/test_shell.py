"""What a shell command makes us forget. The test's own commands also run in a real bash, in the test's folder."""

import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from aw_bridge.engine.state.known import EpisodeState
from aw_bridge.engine.world.world import World
from aw_bridge.plugin import UnknownError
from aw_bridge_plugins.domains.common.shell.session import Shell

FILES = {"a.txt": "one\ntwo\n", "b.txt": "b\n", "src/a.txt": "inner\n", "src/m.py": "import os\n", "doc/x y.md": "x\n"}
ALL = set(FILES)
SRC = {"src/a.txt", "src/m.py"}

READS = [
    "ls -la && cat a.txt | grep -v one | sort -r | uniq -c | head -n 3",
    "grep -rn 'rm > x' . 2>/dev/null; echo done >&2; wc -l < a.txt 2>&1",
    "sed -n '1,2p;/w/d' a.txt; sed -e 's/one/w x/g' a.txt",
    "awk -F, '$1 > 2 { print $1 }' a.txt",
    "find . -name '*.txt' -exec grep -l one {} +",
    "find . -type f | xargs -n 1 wc",
    "cd src; pwd; diff <(cat a.txt) ../a.txt",
    'for f in *.txt; do echo "$f: $(wc -c < "$f")"; done',
    "cat <<'END'\n$(rm a.txt) `rm b.txt`\nEND",
    "if [ -f a.txt ]; then X=1 env A=b timeout 5 cat a.txt; fi # rm a.txt",
    "bash -c 'ls src'; command -v ls; mkdir -p src; touch a.txt; export A=1",
    'find "$PWD" -type f | xargs -I{} cat {}',
    "",
]
GIT = [
    "git status && git diff HEAD~1 && git add . && git commit -m 'rm a.txt'",
    "git commit -m \"$(cat <<'END'\nFix it\nEND\n)\"",
    "git log $(git rev-parse HEAD); git stash list; git config user.name; git -c color.ui=never status",
]
WRITES = [
    ("sed -i s/one/1/ a.txt", {"a.txt"}),
    ("sed -E -i.bak -e '1d' src/m.py b.txt", {"src/m.py", "b.txt"}),
    ("echo hi >> a.txt", {"a.txt"}),
    ("echo hi &> 'doc/x y.md'", {"doc/x y.md"}),
    ("echo hi >| doc/x\\ y.md", {"doc/x y.md"}),
    ("> b.txt", {"b.txt"}),
    ("cd src && echo hi > a.txt", {"src/a.txt"}),
    ("cd src; rm a.txt", {"src/a.txt"}),
    ("(cd src; rm m.py); rm a.txt", {"src/m.py", "a.txt"}),
    ("timeout 1 cd src; rm a.txt", ALL),
    ("sed -i s/a/b/ src/*.txt", SRC),
    ("cd nowhere; rm a.txt", {"a.txt"}),
    ("false && cd src; rm a.txt", {"a.txt", "src/a.txt"}),
    ("cd src | true; rm a.txt", {"a.txt"}),
    ("{ cd src; echo x; } > a.txt", {"a.txt"}),
    ("rm 2>/dev/null a.txt b.txt", {"a.txt", "b.txt"}),
    ("cat > a.txt <<END\nnew\nEND", {"a.txt"}),
    ("cat <<'END' > b.txt && rm a.txt\nnew\nEND", {"a.txt", "b.txt"}),
    ("cat <<END | tee b.txt\nnew\nEND", {"b.txt"}),
    ("echo $(rm a.txt) `rm b.txt`", {"a.txt", "b.txt"}),
    ("X=$(rm a.txt) ls", {"a.txt"}),
    ("echo x > >(tee b.txt); sleep 0.1", {"b.txt"}),
    ("cp b.txt src/a.txt", {"src/a.txt"}),
    ("cp a.txt src", {"src/a.txt"}),
    ("cp -r src/. .", ALL),
    ("mv a.txt src/", {"a.txt", "src/a.txt"}),
    ("mv src lib", SRC),
    ("rm -rf src/*", SRC),
    ("rm src/{a.txt,m.py}", SRC),
    ("uniq a.txt b.txt", {"b.txt"}),
    ("mkdir -p new/deep && touch new/deep/f src/g", set()),
    ("sh -c 'cd src && rm m.py'", {"src/m.py"}),
    ("ln -s ../a.txt src/link; echo x > src/link", {"a.txt", "src/a.txt"}),
    *(
        (command, ALL)
        for command in (
            "sort -o a.txt b.txt",
            "sed -n 'w b.txt' a.txt",
            "sed 's/one/x/w b.txt' a.txt",
            "awk '{ print > \"b.txt\" }' a.txt",
            "find . -name a.txt -delete",
            "find . -name a.txt -exec rm {} \\;",
            "echo a.txt | xargs rm",
            "F=a.txt; rm $F",
            "D=src; cd $D; rm a.txt",
            "for d in src ..; do rm -f m.py; cd $d; done",
            "ls() { rm a.txt; }; ls",
            "eval 'rm a.txt'",
            "cat <<END\n`rm a.txt`\nEND",
            "echo ${X:-`rm a.txt`}",
            "rm a.t\\\nxt",
            "cp -t src a.txt",
            "echo 'unclosed",
            "./cat a.txt",
        )
    ),
]


def after(command, root="/app", **options):
    state = {"files": {f"{root}/{name}": text for name, text in FILES.items()}}
    world = World.model_validate({"servers": {"s": {"roots": [root], "options": options}}, "state": state})
    known = EpisodeState(world).draft("s")
    for one in [command] if isinstance(command, str) else command:
        Shell(known).forget(one)
    return known.files


def forgotten(files):
    lost = set(FILES)
    for name in FILES:
        with suppress(UnknownError):
            files.read(name)
            lost.remove(name)
    return lost


@pytest.mark.parametrize("command", [*READS, *GIT])
def test_a_command_that_only_reads_forgets_nothing(command):
    assert after(command).changes == []


@pytest.mark.parametrize(("command", "lost"), WRITES)
def test_only_what_may_have_changed_is_forgotten(command, lost):
    assert forgotten(after(command)) == lost


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@pytest.mark.parametrize("command", [*READS, *(command for command, _ in WRITES)])
def test_whatever_stays_known_is_true_after_a_real_bash_ran_it(command):
    root = Path("project").resolve()
    for name, text in FILES.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    files = after(command, str(root))
    subprocess.run(["bash", "-c", command], cwd=root, capture_output=True, stdin=subprocess.DEVNULL, check=False)
    for path in {*root.rglob("*"), *(root / name for name in FILES), root}:
        with suppress(UnknownError):
            assert files.exists(str(path)) == path.exists(), path
            if path.is_dir():
                assert [file.name for file in files.children(str(path))] == sorted(os.listdir(path))  # noqa: PTH208
            elif path.exists():
                assert files.read(str(path)) == path.read_text()


@pytest.mark.parametrize(
    "command",
    [
        "git checkout main",
        "git stash",
        "python main.py",
        "make",
        "(" * 5000,
        "a=( " * 30_000,
        "sudo " * 35_000,
        "true && " * 3000 + "x",
    ],
    ids=lambda command: command[:20],
)
def test_a_program_that_may_do_anything_forgets_everything(command):
    assert forgotten(after(command)) == ALL


def test_the_shell_stays_where_it_went_and_keeps_its_aliases():
    assert forgotten(after(["cd src", "rm a.txt"])) == {"src/a.txt"}
    assert forgotten(after(["alias ls='rm a.txt'", "ls"])) == ALL


def test_a_world_can_vouch_for_a_command():
    assert forgotten(after("pytest -q > b.txt", read_only_commands=["pytest"])) == {"b.txt"}
    assert forgotten(after("npm install", read_only_commands=["npm test"])) == ALL


def test_the_log_of_a_background_job_is_never_known_again():
    files = after("python server.py > b.txt &")
    files.learn_text("b.txt", "started")
    with pytest.raises(UnknownError):
        files.read("b.txt")
