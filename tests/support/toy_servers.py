"""Small stateful servers to learn from. A method is a tool, and `routine` yields the calls of one errand."""

import copy
import json
import random

WORDS = "anchor basket cedar dial ember ferry gravel harbor island kettle ladder magnet needle otter pepper".split()


class RefusedError(Exception):
    pass


class Toy:
    start: dict

    def __init__(self):
        self.db = copy.deepcopy(self.start)

    def call(self, tool, arguments):
        try:
            value, is_error = getattr(self, tool)(**arguments), False
        except RefusedError as error:
            value, is_error = str(error), True
        text = value if isinstance(value, str) else json.dumps(value)
        return {"tool": tool, "arguments": arguments, "text": text, "is_error": is_error}

    def row(self, table, key):
        return next((row for row in self.db[table] if row["id"] == key), None)

    @classmethod
    def episode(cls, calls):
        server = cls()
        return [server.call(tool, arguments) for tool, arguments in calls]

    @classmethod
    def episodes(cls, count, seed=0):
        found = []
        for number in range(count):
            dice, server, steps = random.Random(f"{seed} {number}"), cls(), []
            while len(steps) < 8:
                steps += (server.call(tool, arguments) for tool, arguments in server.routine(dice))
            found.append(steps)
        return found


class Tracker(Toy):
    """Numbered rows, JSON replies, and a list with a filter, pages and a total."""

    start = {
        "projects": [{"id": number, "name": WORDS[number].title(), "hours": 10 * number} for number in (1, 2, 3)],
        "tasks": [
            {
                "id": n,
                "title": f"Fix the {WORDS[n]}",
                "status": "done" if n % 3 == 0 else "open",
                "project_id": n % 3 + 1,
                "tags": WORDS[: n % 2],
            }
            for n in range(1, 13)
        ],
    }

    def get_task(self, task_id):
        if (task := self.row("tasks", task_id)) is None:
            raise RefusedError(f"Task {task_id} not found")
        return task

    def get_project(self, project_id):
        if (project := self.row("projects", project_id)) is None:
            raise RefusedError(f"Project {project_id} not found")
        return project

    def list_tasks(self, status=None, page=1):
        tasks = [task for task in self.db["tasks"] if status in (None, task["status"])]
        items = [{"id": task["id"], "title": task["title"]} for task in tasks[(page - 1) * 5 : page * 5]]
        return {"items": items, "total": len(tasks), "has_more": len(tasks) > page * 5}

    def create_task(self, title, project_id):
        self.get_project(project_id)
        number = max(task["id"] for task in self.db["tasks"]) + 1
        self.db["tasks"].append({"id": number, "title": title, "status": "open", "project_id": project_id, "tags": []})
        return {"id": number, "created": True}

    def finish_task(self, task_id, hours):
        if (task := self.get_task(task_id))["status"] == "done":
            raise RefusedError(f"Task {task_id} is already done")
        task["status"] = "done"
        self.get_project(task["project_id"])["hours"] += hours
        return {"ok": True}

    def tag_task(self, task_id, tag):
        if tag in (task := self.get_task(task_id))["tags"]:
            raise RefusedError(f"Task {task_id} already has the tag {tag}")
        task["tags"].append(tag)
        return task

    def delete_task(self, task_id):
        self.db["tasks"].remove(self.get_task(task_id))
        return {"deleted": task_id}

    def routine(self, dice):
        task, pick = dice.choice(self.db["tasks"]), dice.random()
        number = task["id"] if dice.random() < 0.9 else dice.randint(40, 90)
        if pick < 0.2:
            yield "list_tasks", dice.choice([{}, {"page": 2}, {"page": 3}, {"status": "open"}, {"status": "done"}])
        elif pick < 0.35:
            yield "get_project", {"project_id": dice.choice([1, 2, 3, 1, 2, 3, 7, 8])}
        elif pick < 0.5:
            yield (
                "create_task",
                {"title": " ".join(dice.sample(WORDS, 2)), "project_id": dice.choice([1, 2, 3, 1, 2, 3, 9])},
            )
            yield "get_task", {"task_id": self.db["tasks"][-1]["id"]}
        else:
            yield "get_task", {"task_id": number}
            if pick < 0.7:
                yield "finish_task", {"task_id": number, "hours": dice.randint(1, 9)}
                yield "get_project", {"project_id": task["project_id"]}
            elif pick < 0.88:
                yield "tag_task", {"task_id": number, "tag": dice.choice(WORDS[:5])}
            else:
                yield "delete_task", {"task_id": number}
            yield "get_task", {"task_id": number}


class Kiosk(Toy):
    """Prose replies, with money, a list of lines, and failures that have no error flag."""

    start = {
        "products": [
            {
                "id": f"P-{n}",
                "name": f"{WORDS[n].title()} {WORDS[-n]}",
                "price": round(1.5 + n * 1.35, 2),
                "stock": n * 3 % 11,
            }
            for n in range(1, 9)
        ],
        "wallets": [{"id": name, "balance": 40.0 + 12.5 * n} for n, name in enumerate(WORDS[:4])],
    }

    def show_product(self, sku):
        if (product := self.row("products", sku)) is None:
            return f"No product {sku}."
        return f"{sku}: {product['name']}, ${product['price']:.2f} ({product['stock']} in stock)"

    def show_wallet(self, owner):
        return f"Wallet of {owner}\nBalance: ${self.row('wallets', owner)['balance']:.2f}"

    def search_products(self, text):
        found = [product for product in self.db["products"] if text.lower() in product["name"].lower()]
        lines = [f"- {product['id']}: {product['name']} ({product['stock']} left)" for product in found]
        return "\n".join([f"Found {len(found)} products:", *lines]) if found else f"Nothing matches '{text}'."

    def buy(self, owner, sku, quantity):
        if (product := self.row("products", sku)) is None:
            return f"No product {sku}."
        if quantity > product["stock"]:
            return f"Not enough stock: only {product['stock']} of {sku} left."
        wallet, cost = self.row("wallets", owner), round(quantity * product["price"], 2)
        product["stock"] -= quantity
        wallet["balance"] = round(wallet["balance"] - cost, 2)
        return f"Sold {quantity} x {product['name']} for ${cost:.2f}."

    def routine(self, dice):
        sku, owner = f"P-{dice.choice([*range(1, 9), *range(1, 9), dice.randint(20, 60)])}", dice.choice(WORDS[:4])
        if dice.random() < 0.4:
            yield "search_products", {"text": dice.choice([*WORDS, "er", "le", "a", "ET"])}
        else:
            yield "show_product", {"sku": sku}
            yield "show_wallet", {"owner": owner}
            yield "buy", {"owner": owner, "sku": sku, "quantity": dice.randint(1, 4)}
            yield dice.choice([("show_product", {"sku": sku}), ("show_wallet", {"owner": owner})])
