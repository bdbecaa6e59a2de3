"""A store with something for each view, in which every text that an agent or a model chose is hostile."""

from typing import NamedTuple

import httpx2

import aw_bridge
from aw_bridge.testing import ScriptedModel
from aw_bridge.training.common.report import Evaluation, TrainingReport, TrainingStep, Update
from tests.support.agents import REFUNDED
from tests.support.playing import playing, project
from tests.support.real import looked_up, recorded, refunded, shop_world
from tests.support.stored import storing
from tests.support.worlds import ORDER, shop, tagged

HOSTILE = '</pre></title>"><script>window.owned = 1</script><img src=x onerror="window.owned = 1">\x1b[31m\u202e'
SHOWN = HOSTILE.replace("\x1b", "\\x1b").replace("\u202e", "\\u202e")
BASKET = """\
- Page URL: https://seeds.example/basket
```yaml
- heading "Hedgerow Seeds" [level=1] [ref=e1]
- list "Basket" [ref=e7]:
  - listitem [ref=e8]:
    - link "Basil" [ref=e9]
    - button "Remove" [ref=e10]
```"""

PHONE = """\
[0] | android.widget.FrameLayout | bounds=[0,0][1080,2400]
[1] | android.widget.ListView | bounds=[0,200][1080,900]
[2] | android.widget.TextView | text="Parcel Point: the code is 4821" | bounds=[40,220][1040,400] | clickable"""
DESKTOP = (
    'frame\tinvoice.txt\t""\t\t\t(100, 100)\t(900, 600)\ntext\t\t"Total: 1,284.00 EUR"\t\t\t(110, 150)\t(880, 500)'
)


class Showcase(NamedTuple):
    stress: aw_bridge.StressReport
    run: aw_bridge.Report
    fidelity: aw_bridge.FidelityReport
    training: str
    files: str
    screens: dict[str, str]
    """An episode of each domain that has a screen."""


def shopkeeper():
    def reply(request):
        is_lookup = "get_order" in request.messages[-1]["content"]
        text = tagged(ORDER if is_lookup else f"Refunded 99. {HOSTILE}")
        return aw_bridge.Reply(text, reasoning=f"B7 was delivered, so it can be refunded. {HOSTILE}")

    return ScriptedModel(reply)


async def retrying(assignment):
    await assignment.call("shop", "get_order", {"id": "B7"})
    for _ in range(3):
        if not (await assignment.call("shop", "refund_order", {"id": "B7", "note": HOSTILE})).is_error:
            return f"99 were paid back. {HOSTILE}"
    return "I gave up."


async def talking(assignment):
    async with httpx2.AsyncClient() as http:
        messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": assignment.prompt}]
        await http.post(f"{assignment.base_url}/chat/completions", json={"model": HOSTILE, "messages": messages})
    return await retrying(assignment) if assignment.seed % 3 else "No."


async def showcase(provider):
    tasks = [{"id": "refund", "prompt": f"Refund order B7. {HOSTILE}", "checks": REFUNDED}]
    faults = ["lost_reply", "error", "empty", "disconnect"]
    stress = await aw_bridge.stress(shop(tasks=tasks), retrying, n=2, faults=faults, seed=1, model=shopkeeper())
    world = shop(tasks=[*tasks, tasks[0] | {"id": "again"}], faults=[{"kind": "lost_reply", "probability": 0.3}])
    run = await aw_bridge.run(world, talking, n=30, seed=1, model=shopkeeper(), policy_url=provider.url)
    recorded("real", looked_up("B7", "delivered"), refunded("B7", "rf_1"), looked_up("B7", HOSTILE))
    fidelity = await aw_bridge.fidelity(shop_world(), models=[shopkeeper()])
    async with playing(project({"main.py": "import sys\n\nprint('hi')\n"}, "swe")) as code:
        await code.exact("edit", file_path="/app/main.py", old_string="'hi'", new_string="'<b>hello</b>'")
        await code.predicted("<b>hello</b>", "run_shell_command", command="python main.py")
    async with playing("web") as web:
        await web.predicted(
            f"### Page\n{BASKET}".replace("```yaml", "- Page Title: Basket\n### Snapshot\n```yaml"),
            "browser_click",
            target="e6",
        )
    async with playing("android") as phone:
        await phone.predicted(PHONE, "execute_action", action_type="click", index=2)
    async with playing("os") as desktop:
        await desktop.predicted(DESKTOP, "run_pyautogui", code="pyautogui.doubleClick(1800, 90)")
    screens = {"web": web.episode.id, "android": phone.episode.id, "os": desktop.episode.id}
    return Showcase(stress, run, fidelity, _training(), code.episode.id, screens)


def training_report():
    update, more = Update(too_long=0, logprob_gap=0), {"failures": {}, "seconds": 1}
    steps = [
        TrainingStep.after([], update, step=n, **more).model_copy(update={"mean_reward": n / 9}) for n in range(1, 9)
    ]
    held_out = [Evaluation.of([], step=n).model_copy(update={"mean_reward": n / 10}) for n in (0, 4, 8)]
    return TrainingReport(run="train-1", seed=1, settings={}, held_out=["a"], steps=steps, evaluations=held_out)


def _training():
    report = training_report()
    with storing() as stored:
        stored.run(report.run)
        stored.episode("trained", report.run, "b")
        stored.episode("held-out", f"{report.run}-eval", "a")
        stored.store.runs.keep_report(report.run, report)
        stored.store.runs.end(report.run)
    return report.run
