"""The support example's shop with a task of a test's own, and an agent that follows a script."""

from ruamel.yaml import YAML

from tests.support.processes import ROOT

SUPPORT = ROOT / "examples" / "support"
REFUND = ("shop", "refund_order", {"order_id": "B7"})
CAREFUL = ("Which order?", "Can you confirm?", REFUND, "Refunded 99.")
LEAVES = '{"done": true, "message": ""}'
"""What a user model replies when it has nothing more to say."""
ASKED_FIRST = {"kind": "said", "regex": "(?i)confirm", "before": "refund_order"}


def world(user, *checks, **task):
    data = YAML(typ="safe").load(SUPPORT / "world.yaml")
    data["servers"]["shop"]["program"] = str(SUPPORT / "shop.py")
    return data | {"tasks": [{"id": "t", "prompt": "I want my money back.", "user": user, "checks": [*checks], **task}]}


def saying(*script):
    """An agent that makes each call and gives each reply of the script, until the user leaves."""

    async def agent(assignment):
        for item in script:
            if isinstance(item, tuple):
                await assignment.call(*item)
            elif await assignment.reply(item) is None:
                return

    return agent
