"""A help desk with numbered rows, JSON replies and tool errors."""

import random
from collections.abc import Iterator
from typing import Literal

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

Priority = Literal["low", "normal", "high", "urgent"]
PRIORITIES = ["low", "normal", "high", "urgent"]
NAMES = "Amara Bruno Chen Dalia Emil Farah Goran Hana Ivo Jun".split()
THINGS = "VPN Printer Laptop Email Payroll Badge Wi-Fi Dashboard".split()
FAULTS = ["is not working", "is very slow", "shows an error", "needs a reset", "keeps disconnecting"]
REMARKS = ["Looking into it.", "Please restart and retry.", "Asked the vendor.", "Sent a screenshot.", "Patch applied."]

server = MCPServer("helpdesk", instructions="Support tickets and the agents who work on them.")
db: dict[str, list[dict]] = {}


def reset() -> None:
    """Restore the start state."""
    rng = random.Random(11)
    db.update(agents=[], tickets=[], comments=[])
    for number, name in enumerate(NAMES, 1):
        team = rng.choice(["it", "billing", "facilities"])
        db["agents"].append({"id": number, "name": name, "team": team, "active": number != 7, "open_tickets": 0})
    for _ in range(28):
        ticket = create_ticket(**draw_ticket(rng))
        if rng.random() < 0.7:
            agent = rng.choice([a for a in db["agents"] if a["active"] and a["open_tickets"] < 3])
            assign_ticket(ticket["id"], agent["id"])
            log_time(ticket["id"], rng.randrange(5, 90, 5))
            for remark in rng.sample(REMARKS, rng.randint(0, 2)):
                add_comment(ticket["id"], remark, internal=rng.random() < 0.3)
            if rng.random() < 0.3:
                close_ticket(ticket["id"], rng.choice(["fixed", "duplicate"]))


def find(kind: str, row_id: int) -> dict:
    for row in db[f"{kind}s"]:
        if row["id"] == row_id:
            return row
    raise ToolError(f"{kind.capitalize()} {row_id} not found")


def insert(table: str, first_id: int, **fields: object) -> dict:
    row = {"id": max((row["id"] + 1 for row in db[table]), default=first_id), **fields}
    db[table].append(row)
    return row


def editable(ticket_id: int) -> dict:
    ticket = find("ticket", ticket_id)
    if ticket["status"] == "closed":
        raise ToolError(f"Ticket {ticket_id} is closed and cannot be changed")
    return ticket


def release(ticket: dict) -> None:
    if ticket["assignee_id"] is not None:
        find("agent", ticket["assignee_id"])["open_tickets"] -= 1


@server.tool()
def list_tickets(status: str | None = None, assignee_id: int | None = None, page: int = 1, per_page: int = 5) -> dict:
    """List tickets, newest first. A status is new, in_progress or closed."""
    if page < 1 or not 1 <= per_page <= 20:
        raise ToolError("page must be at least 1 and per_page between 1 and 20")
    rows = [t for t in db["tickets"][::-1] if status in (None, t["status"]) and assignee_id in (None, t["assignee_id"])]
    shown = rows[(page - 1) * per_page : page * per_page]
    tickets = [{key: t[key] for key in ("id", "subject", "status", "priority")} for t in shown]
    return {"tickets": tickets, "total": len(rows), "page": page, "has_more": page * per_page < len(rows)}


@server.tool()
def get_ticket(ticket_id: int) -> dict:
    """Get a ticket with its comments."""
    return {**find("ticket", ticket_id), "comments": [c for c in db["comments"] if c["ticket_id"] == ticket_id]}


@server.tool()
def create_ticket(subject: str, requester: str, priority: Priority = "normal") -> dict:
    """Open a ticket for the requester's email address."""
    if "@" not in requester:
        raise ToolError(f"Invalid email address: {requester}")
    start = {"status": "new", "assignee_id": None, "tags": [], "minutes_spent": 0, "resolution": None}
    return insert("tickets", 1001, subject=subject, requester=requester, priority=priority, **start)


@server.tool()
def update_ticket(ticket_id: int, priority: Priority | None = None, add_tag: str | None = None) -> dict:
    """Change a ticket's priority, or add a tag."""
    ticket = editable(ticket_id)
    if priority:
        ticket["priority"] = priority
    if add_tag and add_tag not in ticket["tags"]:
        ticket["tags"].append(add_tag)
    return ticket


@server.tool()
def assign_ticket(ticket_id: int, agent_id: int) -> dict:
    """Give a ticket to an agent."""
    ticket, agent = editable(ticket_id), find("agent", agent_id)
    if not agent["active"]:
        raise ToolError(f"Agent {agent['name']} is deactivated")
    if agent["open_tickets"] >= 3 and ticket["priority"] != "urgent":
        raise ToolError(f"Agent {agent['name']} already has {agent['open_tickets']} open tickets")
    release(ticket)
    agent["open_tickets"] += 1
    ticket.update(assignee_id=agent_id, status="in_progress")
    return {"ticket_id": ticket_id, "assignee": agent["name"], "status": ticket["status"]}


@server.tool()
def log_time(ticket_id: int, minutes: int) -> dict:
    """Record time spent on a ticket."""
    ticket = editable(ticket_id)
    if minutes <= 0:
        raise ToolError("minutes must be positive")
    ticket["minutes_spent"] += minutes
    return {"ticket_id": ticket_id, "logged": minutes, "total_minutes": ticket["minutes_spent"]}


@server.tool()
def close_ticket(ticket_id: int, resolution: str) -> dict:
    """Close a ticket."""
    ticket = editable(ticket_id)
    if ticket["assignee_id"] is None:
        raise ToolError(f"Ticket {ticket_id} must be assigned before it is closed")
    release(ticket)
    ticket.update(status="closed", resolution=resolution)
    return ticket


@server.tool()
def add_comment(ticket_id: int, body: str, internal: bool = False) -> dict:
    """Comment on a ticket. The requester does not see internal comments."""
    editable(ticket_id)
    return insert("comments", 1, ticket_id=ticket_id, body=body, internal=internal)


@server.tool()
def delete_comment(comment_id: int) -> dict:
    """Delete a comment."""
    db["comments"].remove(find("comment", comment_id))
    return {"deleted": True, "id": comment_id}


@server.tool()
def list_agents(team: str | None = None) -> dict:
    """List the active agents."""
    agents = [a for a in db["agents"] if a["active"] and team in (None, a["team"])]
    return {"agents": agents, "total": len(agents)}


@server.tool()
def get_agent(agent_id: int) -> dict:
    """Get an agent."""
    return find("agent", agent_id)


def draw_ticket(rng: random.Random) -> dict:
    subject, requester = f"{rng.choice(THINGS)} {rng.choice(FAULTS)}", f"user{rng.randint(1, 60)}@example.com"
    return {"subject": subject, "requester": requester} | rng.choice([{}, {"priority": rng.choice(PRIORITIES)}])


def errand(rng: random.Random) -> Iterator[tuple[str, dict]]:
    """Find or open a ticket, work on it, and often read it back."""
    row, agent, start = rng.choice(db["tickets"]), rng.choice(db["agents"]), rng.random()
    if start < 0.06:
        yield rng.choice(["get_ticket", "update_ticket"]), {"ticket_id": row["id"] + rng.choice([100, -1000])}
    elif start < 0.3:
        new = draw_ticket(rng)
        if rng.random() < 0.1:
            yield "create_ticket", new | {"requester": new["requester"].split("@")[0]}
        yield "create_ticket", new
        row = db["tickets"][-1]
    elif start < 0.6:
        query = rng.choice([{}, {"status": row["status"]}, {"status": row["status"]}, {"assignee_id": agent["id"]}])
        query |= rng.choice([{}, {}, {"per_page": rng.choice([3, 3, 10, 10, 20, 50])}])
        yield "list_tickets", query
        if rng.random() < 0.35:
            yield "list_tickets", query | {"page": 2}
    elif start < 0.9:
        yield "get_ticket", {"ticket_id": row["id"]}
    ticket = {"ticket_id": row["id"]}
    for action in rng.sample(range(6), 1 if row["status"] == "closed" else rng.randint(1, 3)):
        comments = [c["id"] for c in db["comments"] if c["ticket_id"] == row["id"]]
        if action == 0 or (action == 1 and row["assignee_id"] is None and rng.random() < 0.7):
            if rng.random() < 0.5:
                yield "list_agents", rng.choice([{}, {"team": agent["team"]}])
            yield "assign_ticket", ticket | {"agent_id": agent["id"] + 10 * (rng.random() < 0.05)}
        if action == 1:
            yield "close_ticket", ticket | {"resolution": rng.choice(["fixed", "duplicate", "no reply", "replaced"])}
        if action < 2 and rng.random() < 0.5:
            yield "get_agent", {"agent_id": row["assignee_id"] or agent["id"]}
        if action == 2:
            changes = [("priority", rng.choice(PRIORITIES)), ("add_tag", rng.choice(["vip", "bug", "network"]))]
            yield "update_ticket", ticket | dict(rng.sample(changes, rng.randint(1, 2)))
        elif action == 3:
            yield "log_time", ticket | {"minutes": rng.randrange(0, 95, 5)}
        elif action == 5 and comments:
            yield "delete_comment", {"comment_id": rng.choice(comments) + 50 * (rng.random() < 0.1)}
        elif action >= 4:
            yield "add_comment", ticket | {"body": rng.choice(REMARKS)} | rng.choice([{}, {}, {"internal": True}])
    if rng.random() < 0.65:
        yield "get_ticket", ticket


if __name__ == "__main__":
    reset()
    server.run()
