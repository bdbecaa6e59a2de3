"""The tools of Qwen Code, and the editor of OpenHands and SWE-agent."""

from aw_bridge_plugins.domains.common.tools import array, boolean, by_name, integer, string, tool

_FILE = {"file_path": string("An absolute path.")}
_WHERE = {"path": string("Where to look. By default, the project's folder.")}
SHELL, EDITOR = "run_shell_command", "str_replace_editor"
FINDERS = ("list_directory", "glob", "grep_search")

TOOLS = by_name(
    tool(
        SHELL,
        "Run a command in a new bash shell. Returns its output and its exit code.",
        {"command": string("The command.")},
        {
            "directory": string("The absolute path of the folder to run it in. By default, the project's."),
            "is_background": boolean("Leave it running, as for a server."),
            "timeout": integer("In milliseconds."),
            "description": string("What the command is for."),
        },
    ),
    tool(
        "read_file",
        "Read a text file. A long one comes in parts.",
        _FILE,
        {"offset": integer("The first line to read, counted from 0."), "limit": integer("The most lines to read.")},
        reads=True,
    ),
    tool("write_file", "Create a file and its folders, or replace its content.", _FILE | {"content": string()}),
    tool(
        "edit",
        "Replace a piece of a file. The piece must occur once, unless replace_all is set.",
        _FILE | {"old_string": string("The exact text. Empty to create the file."), "new_string": string()},
        {"replace_all": boolean()},
    ),
    tool(
        "glob",
        "Find files by a pattern, the newest first.",
        {"pattern": string("A glob, such as src/**/*.py.")},
        _WHERE,
        reads=True,
    ),
    tool(
        "grep_search",
        "Find the lines that match a regular expression, ignoring case.",
        {"pattern": string("In ripgrep's syntax.")},
        _WHERE | {"glob": string("Only files that match this."), "limit": integer("The most lines to show.")},
        reads=True,
    ),
    tool(
        "list_directory",
        "List the files and folders in a folder.",
        {"path": string("An absolute path.")},
        {"ignore": array(string(), "Globs of names to leave out.")},
        reads=True,
    ),
    tool(
        EDITOR,
        "View a file with line numbers or a folder's outline, create a file, edit one, or undo its last edit.",
        {"command": string(enum=["view", "create", "str_replace", "insert", "undo_edit"]), "path": string("Absolute.")},
        {
            "file_text": string("For create."),
            "old_str": string("For str_replace: text that occurs exactly once."),
            "new_str": string("For str_replace and insert."),
            "insert_line": integer("For insert: the line to insert after, or 0."),
            "view_range": array(integer(), "For view: the first and last line. -1 is the end of the file."),
        },
    ),
)
