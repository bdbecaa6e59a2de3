"""An episode whose calls real servers answer. It is logged, struck by faults and scored like any other."""

import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

import anyio

from aw_bridge.engine.admission import InvalidCallError
from aw_bridge.engine.episode import Episode, EpisodeFinishedError
from aw_bridge.engine.evidence import Case, Reality, Recall
from aw_bridge.engine.faults.strikes import Strikes
from aw_bridge.engine.masking.records import masked_call, masked_real_step
from aw_bridge.engine.model_calls import ModelCall
from aw_bridge.engine.steps import Step
from aw_bridge.engine.values import JSON


class LiveEpisode(Episode):
    reality: Reality

    async def _call(self, server: str, tool: str, arguments: Mapping[str, Any] | None) -> Step:
        given, started = dict(arguments or {}), time.time()
        if self._faults:  # they count calls, so these take turns
            async with self._while_open():
                return self._commit(server, tool, given, started, await self._struck(server, tool, given))
        outcome = await self.reality.call(server, tool, given)
        with anyio.CancelScope(shield=True):
            async with self._while_open():
                step = self._commit(server, tool, given, started, outcome)
        return step

    @asynccontextmanager
    async def _while_open(self) -> AsyncIterator[None]:
        async with self._locked() as progress:
            if progress.is_finished:
                raise EpisodeFinishedError("The episode has ended.")
            yield

    async def _struck(self, server: str, tool: str, arguments: JSON) -> JSON:
        try:
            call = self._history.admit(server, tool, arguments)
        except InvalidCallError:
            return await self.reality.call(server, tool, arguments)  # it refuses in its own words
        faults = Strikes(self._faults, self._history, call)
        if refusal := faults.before():
            return refusal
        happening = faults.during().call
        return await faults.after(happening, await self.reality.call(server, tool, happening.arguments))

    def _stored(self, step: Step) -> Step:
        return masked_real_step(step, self.masker)

    def _stored_call(self, call: ModelCall) -> ModelCall:
        return masked_call(call, self.masker.likely)  # it quotes the real results

    def _case(self, answer: str | None, recall: Recall | None) -> Case:
        return replace(super()._case(answer, recall), reality=self.reality)
