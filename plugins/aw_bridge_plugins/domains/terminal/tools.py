"""The terminal's tools. Both type into the same shell."""

from aw_bridge_plugins.domains.common.tools import by_name, number, string, tool

TOOLS = by_name(
    tool(
        "bash",
        "Run a command in bash, and return what it printed. The folder and variables carry over to the next call.",
        {"command": string("The command.")},
    ),
    tool(
        "send_keystrokes",
        "Type into the terminal, and return the screen. Use it for interactive and long-running programs.",
        {"keystrokes": string("Text, with a newline for Enter, or one key such as C-c, C-d or Escape. Empty to wait.")},
        {"duration": number("Seconds to wait before looking at the screen.", minimum=0, default=1.0)},
    ),
)
