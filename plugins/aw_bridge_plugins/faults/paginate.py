"""The `paginate` fault. Later pages are cut from the original result, so no item is lost or invented."""

import math

from pydantic import Field

from aw_bridge.plugin import JSON, Condition, Fault, Scene, Step, Tool, result_text
from aw_bridge_plugins.faults.content import Content
from aw_bridge_plugins.faults.pagination import MORE, Pager, Pages, continued_results, has_more, has_size

_CURSOR = {"type": "string", "description": "Where to go on, as the previous page gave it."}


class Paginate(Fault):
    """A list comes in pages. A tool that has no paging argument is listed with an extra `cursor` argument."""

    kind: str = "paginate"
    page_size: int | None = Field(default=None, ge=1)
    """The number of items on a page. By default, half of the items."""

    def tool_as_listed(self, tool: Tool) -> Tool:
        if Pager.of(tool) or not (tool.seems_to_read or tool.name == self.tool):
            return tool
        properties = (tool.input_schema.get("properties") or {}) | {"cursor": _CURSOR}
        return Tool.model_validate(tool.as_listed() | {"inputSchema": tool.input_schema | {"properties": properties}})

    def applies(self, scene: Scene) -> bool:
        return scene.is_due or bool(scene.earlier)

    def before(self, scene: Scene) -> JSON | None:
        return next((result for pages, start in continued_results(scene) if (result := pages.page(start))), None)

    def during(self, scene: Scene) -> Condition | None:
        """Translate the page number for the server, whose own later pages come after those that this fault made."""
        for pages, start in continued_results(scene):
            if pages.pager.style == "page":
                theirs = pages.pager.first + 1 + start // pages.size - pages.count
                return Condition(arguments=scene.call.arguments | {pages.pager.name: pages.pager.typed(theirs)})
        return None

    async def after(self, scene: Scene, result: JSON) -> JSON | None:
        if not scene.is_due or any(continued_results(scene)) or (pages := self._split(scene, result)) is None:
            return None
        scene.note |= {"whole": result, "size": pages.size}
        return pages.page(0)

    def fits(self, scene: Scene, step: Step) -> bool:
        return bool((pages := self._split(scene, step.result)) and pages.page(0))

    def is_fair(self, scene: Scene, step: Step) -> bool:
        """It is not fair where an agent's code has every reason to think that the list is complete."""
        if (pages := self._split(scene, step.result)) is None or (first := pages.page(0)) is None:
            return False
        is_only_remarked = len(first["content"]) > 1 and MORE in result_text(first)
        if pages.pager.style == "cursor":
            return not (is_only_remarked and "structuredContent" in first)
        return not (is_only_remarked and has_size(scene.call.arguments))

    def _split(self, scene: Scene, result: JSON) -> Pages | None:
        pager, content, given = Pager.of(scene.call.tool), Content.of(scene, result), scene.call.arguments
        if pager is None or content is None:
            return None
        size = self.page_size or math.ceil(len(content.items) / 2)
        if len(content.items) <= size or (pager.style == "offset" and pager.number_in(given) is None):
            return None
        # The server's own page numbers would clash with ours.
        if pager.style == "page" and (pager.number_in(given) != pager.first or has_more(content)):
            return None
        return Pages(scene, pager, content, size, len(scene.steps) + 1, given)
