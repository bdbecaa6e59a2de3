"""`stress --real`: the same search, with the faults injected into calls to real servers."""

from aw_bridge.engine.errors import InputError
from aw_bridge.engine.faults.fault import Fault
from aw_bridge.engine.plugins import installed_plugins
from aw_bridge.workflows.running.real import OnRealServers, works_on_real_servers
from aw_bridge.workflows.running.stage import Stage
from aw_bridge.workflows.stressing.campaign import Campaign


class RealCampaign(OnRealServers, Campaign):
    async def _perform(self, stage: Stage) -> None:
        named = {name.partition(":")[0] for name in self._choice.named}
        listed = [spec for task in self._plan.task_ids(self.world) for spec in self.world.for_task(task).faults]
        faults = [*self._choice.bare_faults(), *map(installed_plugins().fault, listed)]
        if refused := sorted(named & {fault.kind for fault in faults if not works_on_real_servers(fault)}):
            raise InputError(f"--faults: {refused[0]} needs the simulator, so it does not go with --real.")
        await super()._perform(stage)

    def _can_inject(self, fault: Fault) -> bool:
        return works_on_real_servers(fault)
