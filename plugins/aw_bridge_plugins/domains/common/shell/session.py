"""The state of a server's shell during an episode: its folder, its aliases and its background jobs."""

from aw_bridge.plugin import Files, Known, Needs
from aw_bridge_plugins.domains.common.shell import reading
from aw_bridge_plugins.domains.common.shell.script import ANYWHERE, Folders, Script
from aw_bridge_plugins.domains.common.small_models import shell_primers


class Shell:
    """A server's shell. Each command starts in `folder`, or without one in the folder where the last command ended."""

    def __init__(self, known: Known, folder: str | None = None) -> None:
        self._known = known
        self._folder = folder

    @property
    def folders(self) -> Folders:
        """The folders that the next command may start in, the likeliest first."""
        if self._folder is not None:
            return (self._folder,)
        return tuple(self._known.recall("folders", [self._known.files.cwd]))

    def forget(self, command: str) -> None:
        """Forget whatever the command may change."""
        script = self._script(self._known.files)
        if jobs := self._known.recall("jobs", 0):
            script.forget_all()
        folders = script.follow(command, self.folders)
        ended = sum(run.words[0].text in ("kill", "pkill", "killall", "wait") for run in script.runs if run.words)
        self._known.remember("jobs", max(jobs + script.lingers - ended, 0) or None)
        if self._folder is None:
            self._known.remember("folders", list(folders))
            self._known.remember("redefined", sorted(script.redefined) or None)

    def needs(self, command: str, *, exit_codes: bool = False) -> Needs:
        """Return what the model has to be shown in order to predict the command's output."""
        script = self._script(self._known.scratch().files)
        script.follow(command, self.folders)
        needed = reading.needed_paths(script.runs, self._known.files)
        is_git = any(run.words[0].text == "git" for run in script.runs if run.words)
        primer = shell_primers.for_command(command, script, needed, self._known, exit_codes)
        return Needs(needed, primer=primer, originals=needed if is_git else ())

    def lose_track(self) -> None:
        """Forget all files and the working folder, after input that can't be analysed."""
        self._known.files.forget()
        self._known.remember("folders", list(dict.fromkeys((*self.folders, ANYWHERE))))

    def confirm_folder(self, folder: str) -> None:
        """Take the working folder from a prompt, but only if the commands so far could have led there."""
        if folder in self.folders or (ANYWHERE in self.folders and folder.startswith("/")):
            self._known.remember("folders", [self._known.files.resolve(folder)])

    def _script(self, files: Files) -> Script:
        harmless = self._known.server.options.get("read_only_commands") or []
        return Script(files, self._known.recall("redefined", []), map(str, harmless))
