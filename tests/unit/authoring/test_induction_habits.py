"""Learning the habits of common servers: dates, periods, keys in any case, and Markdown."""

from datetime import date, timedelta

import pytest

from tests.support.learning import HANDED_ON, Twin
from tests.support.toy_servers import WORDS, RefusedError, Toy

TODAY = date(2025, 6, 2)


def day(offset):
    return str(TODAY + timedelta(offset))


class Inn(Toy):
    """Stays that may not overlap, a price by the night, and a receipt with more than the row has."""

    start = {
        "rooms": [{"id": number, "rate": 55 + 15 * number} for number in range(1, 7)],
        "stays": [
            {
                "id": n,
                "room_id": n % 6 + 1,
                "arrival": day(2 * n),
                "departure": day(2 * n + 4),
                "status": "cancelled" if n % 4 == 0 else "booked",
            }
            for n in range(1, 13)
        ],
    }

    def get_stay(self, stay_id):
        return self.row("stays", stay_id)

    def create_stay(self, room_id, arrival, departure):
        booked = (stay for stay in self.db["stays"] if (stay["room_id"], stay["status"]) == (room_id, "booked"))
        if any(stay["arrival"] < departure and arrival < stay["departure"] for stay in booked):
            raise RefusedError(f"Room {room_id} is taken on those days")
        stay = {"id": len(self.db["stays"]) + 1, "room_id": room_id, "arrival": arrival, "departure": departure}
        self.db["stays"].append(stay := stay | {"status": "booked"})
        nights = (date.fromisoformat(departure) - date.fromisoformat(arrival)).days
        return stay | {"price": nights * self.row("rooms", room_id)["rate"]}

    def cancel_stay(self, stay_id):
        if (stay := self.row("stays", stay_id))["status"] != "booked":
            raise RefusedError(f"Stay {stay_id} is already cancelled")
        stay["status"] = "cancelled"
        return {"id": stay_id, "status": "cancelled", "days_ahead": (date.fromisoformat(stay["arrival"]) - TODAY).days}

    def routine(self, dice):
        first = dice.randint(0, 28)
        period = {"arrival": day(first), "departure": day(first + dice.randint(1, 5))}
        yield "create_stay", {"room_id": dice.randint(1, 6)} | period
        yield "get_stay", {"stay_id": len(self.db["stays"])}
        if dice.random() < 0.4:
            yield "cancel_stay", {"stay_id": dice.randint(1, 12)}


class Pantry(Toy):
    """Keys in any case, and replies in Markdown."""

    start = {
        "jars": {
            word: {"name": word.title(), "shelf": ("top", "middle", "bottom")[n % 3], "grams": 200 + 35 * n}
            for n, word in enumerate(WORDS)
        }
    }

    def _jar(self, name):
        if name.lower() not in self.db["jars"]:
            raise RefusedError(f"No jar named {name}")
        return self.db["jars"][name.lower()]

    def show_jar(self, name):
        jar = self._jar(name)
        return f"## {jar['name']}\n- **Shelf:** {jar['shelf']}\n- **Grams:** {jar['grams']}"

    def list_jars(self, shelf):
        jars = (jar for jar in self.db["jars"].values() if jar["shelf"] == shelf)
        return "\n".join(["| Name | Grams |", "|---|---|", *(f"| {jar['name']} | {jar['grams']} |" for jar in jars)])

    def add_to_jar(self, name, grams):
        (jar := self._jar(name))["grams"] += grams
        return f"**{jar['name']}** now has {jar['grams']} g."

    def routine(self, dice):
        name = dice.choice([str.lower, str.title])(dice.choice([*WORDS, "quince"]))
        if dice.random() < 0.6:
            yield "add_to_jar", {"name": name, "grams": dice.randrange(10, 200, 5)}
        yield dice.choice([("show_jar", {"name": name}), ("list_jars", {"shelf": dice.choice(["top", "bottom"])})])


@pytest.fixture(scope="module")
def inn(tmp_path_factory):
    return Twin(tmp_path_factory.mktemp("inn"), Inn.episodes(30), Inn.start)


@pytest.fixture(scope="module")
def pantry(tmp_path_factory):
    return Twin(tmp_path_factory.mktemp("pantry"), Pantry.episodes(20), Pantry.start)


def test_dates_and_periods(inn):
    assert inn.share_exact(Inn.episodes(15, seed=1)) > 0.8


def test_a_period_is_taken_by_a_new_stay_and_freed_by_cancelling_it(inn):
    def stay(first, last):
        return "create_stay", {"room_id": 1, "arrival": day(first), "departure": day(last)}

    calls = stay(2, 5), stay(4, 6), ("cancel_stay", {"stay_id": 13}), stay(4, 6), stay(6, 7)
    assert inn.share_exact([Inn.episode(calls)]) == 1


def test_a_field_that_only_the_receipt_has_is_not_stored(inn):
    calls = ("create_stay", {"room_id": 1, "arrival": day(2), "departure": day(5)}), ("get_stay", {"stay_id": 13})
    assert ["price" in text for text in inn.texts(*calls)] == [True, False]


def test_a_date_before_all_the_recorded_ones_goes_to_the_model(inn):
    assert inn.texts(("create_stay", {"room_id": 1, "arrival": day(-3), "departure": day(-1)})) == [HANDED_ON]


def test_markdown_with_its_database(pantry):
    assert pantry.share_exact(Pantry.episodes(15, seed=1)) > 0.9


def test_a_key_is_found_in_a_case_that_nobody_recorded(pantry):
    calls = ("add_to_jar", {"name": "CEDAR", "grams": 25}), ("show_jar", {"name": "ceDar"})
    assert pantry.share_exact([Pantry.episode(calls)]) == 1


def test_two_spellings_are_one_row_without_a_database(tmp_path):
    looks = [[("show_jar", {"name": spell(word)})] for word in WORDS for spell in (str.lower, str.title)]
    twin = Twin(tmp_path, [*map(Pantry.episode, looks), *Pantry.episodes(20)])
    calls = ("add_to_jar", {"name": "Cedar", "grams": 25}), ("show_jar", {"name": "cedar"})
    assert twin.share_exact([Pantry.episode(calls)]) == 1
