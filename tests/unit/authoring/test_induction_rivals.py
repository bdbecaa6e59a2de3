"""Where the recordings fit more than one rule, a call on which those rules differ is never marked exact."""

import json

from tests.support.learning import HANDED_ON, Twin, step
from tests.support.toy_servers import WORDS, RefusedError, Toy


class Accounts(Toy):
    start = {
        "accounts": [
            {"id": f"ACC-{n}", "name": word.title(), "balance": balance, "fee": 1 if n < 11 else 3}
            for n, (word, balance) in enumerate(zip(WORDS, [*range(21, 32), 90, 4], strict=False), 1)
        ]
    }

    def get_account(self, account_id):
        if (account := self.row("accounts", account_id.upper())) is None:
            raise RefusedError(f"Account {account_id} not found")
        return account

    def withdraw(self, account_id, amount):
        if amount > (account := self.get_account(account_id))["balance"]:
            raise RefusedError(f"Cannot take {amount}: the balance is {account['balance']}")
        account["balance"] -= amount
        return account

    def deposit(self, account_id, amount):
        if amount > 25:
            raise RefusedError("That is not allowed")
        self.get_account(account_id)["balance"] += amount
        return self.get_account(account_id)

    def charge_account(self, account_id):
        account = self.get_account(account_id)
        account["balance"] -= account["fee"]
        return account


def call(tool, number, **more):
    return tool, {"account_id": f"ACC-{number}"} | more


def learnt(folder, calls):
    """Learn from an episode for each call, which reads the call's account afterwards."""
    episodes = [Accounts.episode([each, ("get_account", {"account_id": each[1]["account_id"]})]) for each in calls]
    return Twin(folder, episodes, Accounts.start)


def exact(twin, *calls):
    """Return whether each call, in an episode of its own, is exact. None may be wrong."""
    return [twin.share_exact([Accounts.episode([each])]) == 1 for each in calls]


def test_a_refusal_that_names_the_balance_is_not_a_fixed_limit(tmp_path):
    twin = learnt(tmp_path, [call("withdraw", n, amount=amount) for n in range(1, 11) for amount in (18 - n, 50)])
    calls = [call("withdraw", number, amount=amount) for number, amount in ((11, 9), (11, 50), (13, 9), (12, 50))]
    assert exact(twin, *calls) == [True, True, True, False]


def test_a_refusal_that_a_fixed_limit_explains_as_well_as_the_balance_does(tmp_path):
    twin = learnt(tmp_path, [call("deposit", n, amount=amount) for n in range(1, 11) for amount in (n + 5, 50)])
    calls = [call("deposit", number, amount=amount) for number, amount in ((11, 9), (11, 50), (13, 9), (12, 50))]
    assert exact(twin, *calls) == [True, True, False, False]


def test_a_balance_that_always_ended_at_zero(tmp_path):
    twin = learnt(tmp_path, [call("withdraw", n, amount=20 + n) for n in range(1, 11)])
    assert exact(twin, call("withdraw", 13, amount=4), call("withdraw", 11, amount=9)) == [True, False]


def test_a_value_between_the_accepted_and_the_refused_ones(tmp_path):
    twin = learnt(
        tmp_path, [call("deposit", n, amount=amount) for n in (12, 13) for amount in (5, 6, 7, 8, 9, 60, 70, 80)]
    )
    assert exact(twin, *(call("deposit", 12, amount=amount) for amount in (7, 65, 18, 40))) == [
        True,
        True,
        False,
        False,
    ]


def test_a_step_of_one_that_a_field_explains_too(tmp_path):
    twin = learnt(tmp_path, [call("charge_account", n) for n in range(1, 9)])
    assert exact(twin, call("charge_account", 9), call("charge_account", 11)) == [True, False]


def test_a_missing_key_in_another_case_than_the_tables(tmp_path):
    twin = learnt(tmp_path, [call("get_account", n) for n in (*range(1, 9), 40, 41, 42)])
    assert exact(twin, call("get_account", 77), ("get_account", {"account_id": "ACC-1".lower()})) == [True, False]


def test_a_refusal_about_a_row_that_lists_leave_out_is_not_about_every_missing_row(tmp_path):
    agents = [{"id": n, "name": WORDS[n].title(), "calls": n} for n in range(1, 7)]
    listing = step("list_agents", {}, {"agents": agents, "total": 6})

    def page(number):
        if number == 7:
            return step("notify_agent", {"agent_id": 7}, "Agent Goran is deactivated", is_error=True)
        return step("notify_agent", {"agent_id": number}, f"Sent to {agents[number - 1]['name']}")

    twin = Twin(tmp_path, [[listing, page(number), listing] for number in [*range(1, 8)] * 3])
    answers = twin.answers(*([("notify_agent", {"agent_id": number})] for number in (7, 14)))
    assert answers == [[("Agent Goran is deactivated", True)], [HANDED_ON]]


def test_a_common_refusal_with_a_hidden_cause_silences_the_tool(tmp_path):
    def attempt(number, code):
        arguments = {"account_id": f"ACC-{number}", "code": code}
        if (number * 7 + code * 3) % 4 == 0:
            return step("send_code", arguments, "The line is busy", is_error=True)
        return step("send_code", arguments, f"Sent {code} to {WORDS[number - 1].title()}")

    twin = Twin(tmp_path, [[attempt(n, code)] for n in range(1, 11) for code in (n + 10, 2 * n + 31)], Accounts.start)
    assert twin.texts(("send_code", {"account_id": "ACC-3", "code": 25})) == [HANDED_ON]


def test_a_word_that_every_recorded_row_had_is_not_a_fixed_word(tmp_path):
    people = [{"id": f"P-{n}", "name": WORDS[n].title(), "group": "Optics" if n < 8 else "Metals"} for n in range(12)]
    looks = [[step("get_person", {"person_id": p["id"]}, f"{p['name']} works in {p['group']}.")] for p in people[:7]]
    twin = Twin(tmp_path, looks, {"people": people})
    calls = (("get_person", {"person_id": key}) for key in ("P-7", "P-9"))
    assert twin.texts(*calls) == ["Harbor works in Optics.", HANDED_ON]


def test_a_dump_that_lacks_rows_gives_no_second_table(tmp_path):
    rows = Accounts.start["accounts"]
    looks = [[step("get_account_details", {"account_id": row["id"]}, row)] for row in rows]
    twin = Twin(tmp_path, [*looks, [step("search", {"text": ""}, {"results": rows})]], {"accounts": rows[:4]})
    assert "accounts_2" not in twin.world.read_text() + twin.program
    assert len(twin.learnt.dump_disagreements) == len(rows) - 4 + 1
    assert twin.texts(("get_account_details", {"account_id": "ACC-9"}))[0] in (HANDED_ON, json.dumps(rows[8]))


class Club(Toy):
    start = {
        "members": [{"id": n, "name": WORDS[n].title(), "has_paid": n % 2 == 0} for n in range(1, 13)],
        "requests": [{"id": n, "member_id": n, "status": "closed" if n > 10 else "open"} for n in range(1, 13)],
    }

    def get_request(self, request_id):
        return self.row("requests", request_id)

    def approve_request(self, request_id):
        if (request := self.get_request(request_id))["status"] != "open":
            raise RefusedError(f"Request {request_id} is {request['status']}")
        if not (member := self.row("members", request["member_id"]))["has_paid"]:
            raise RefusedError(f"{member['name']} has not paid")
        request["status"] = "approved"
        return request


def test_a_refusal_does_not_answer_for_a_status_that_it_never_met(tmp_path):
    def approval(number):
        return Club.episode([(tool, {"request_id": number}) for tool in ("approve_request", "get_request")])

    twin = Twin(tmp_path, [approval(number) for number in range(1, 9)], Club.start)
    assert [twin.share_exact([approval(number)[:1]]) for number in (9, 10, 11)] == [1, 1, 0]
