"""A lending library that answers in prose, and reports failures as plain text."""

import random
from collections.abc import Iterator
from datetime import date, timedelta

from mcp.server.mcpserver import MCPServer

TODAY = date(2025, 3, 10)
FIRST = "Alice Boris Carmen Dev Elif Femi Greta Hugo Ines Jonas Kaito Lena".split()
LAST = "Moreau Novak Osei Park Quinn Rossi Silva Tanaka".split()
AUTHORS = ["Nora Vale", "Tomas Reed", "Ida Brandt", "Yusuf Kaya", "Mei Sun", "Paul Archer"]
ADJECTIVES = "Silent Last Hidden Burning Winter Glass Distant".split()
NOUNS = "River Garden Empire Letter Harbor Orchard".split()

server = MCPServer("library", instructions="The catalogue, members and loans of a town library.")
db: dict[str, dict[str, dict]] = {}


def reset() -> None:
    """Restore the start state."""
    rng = random.Random(5)
    db.update(books={}, members={}, loans={})
    for number, title in enumerate(rng.sample([f"The {a} {n}" for a in ADJECTIVES for n in NOUNS], 22), 101):
        book = {"title": title, "author": rng.choice(AUTHORS), "year": rng.randint(1965, 2024)}
        copies = rng.randint(1, 3)
        db["books"][f"B{number}"] = book | {"copies": copies, "available": copies, "holds": []}
    for name in FIRST:
        register_member(f"{name} {rng.choice(LAST)}", f"{name.lower()}@example.org")
    while len(db["loans"]) < 17:
        check_out(rng.choice(list(db["books"])), rng.choice(list(db["members"])))
    for loan in db["loans"].values():
        loan.update(due=str(TODAY + timedelta(rng.randint(-9, 20))), renewals=rng.choice([0, 0, 1, 2]))
    for member in db["members"].values():
        member["fines"] = rng.choice([0.0, 0.0, 0.0, 1.5, 4.25, 12.0])


def next_id(table: str, prefix: str) -> str:
    return f"{prefix}{max((int(key[1:]) for key in db[table]), default=0) + 1}"


def loans_of(member_id: str) -> dict[str, dict]:
    return {key: loan for key, loan in db["loans"].items() if loan["member"] == member_id and not loan["returned"]}


@server.tool()
def search_books(query: str) -> str:
    """Search the catalogue by title or author."""
    lines = [
        f'- {key}: "{book["title"]}" by {book["author"]} ({book["available"]} available)'
        for key, book in db["books"].items()
        if query.lower() in book["title"].lower() or query.lower() in book["author"].lower()
    ]
    if not lines:
        return f"No books match '{query}'."
    return "\n".join([f"Found {len(lines)} book{'s' if len(lines) > 1 else ''} matching '{query}':", *lines])


@server.tool()
def book_details(book_id: str) -> str:
    """Describe a book and say whether it is on the shelf."""
    if not (book := db["books"].get(book_id)):
        return f"Sorry, there is no book with ID {book_id}."
    text = f'"{book["title"]}" by {book["author"]}, published in {book["year"]}. '
    text += f"{book['available']} of {book['copies']} copies on the shelf."
    return text + (f" On hold for: {', '.join(book['holds'])}." if book["holds"] else "")


@server.tool()
def withdraw_book(book_id: str) -> str:
    """Remove a book from the catalogue."""
    if not (book := db["books"].get(book_id)):
        return f"Sorry, there is no book with ID {book_id}."
    if out := book["copies"] - book["available"]:
        return f'Cannot withdraw "{book["title"]}": {out} still on loan.'
    del db["books"][book_id]
    return f'"{book["title"]}" has been withdrawn from the catalogue.'


@server.tool()
def register_member(name: str, email: str) -> str:
    """Sign up a new member."""
    if any(member["email"] == email for member in db["members"].values()):
        return f"A member with the email {email} is already registered."
    member_id = next_id("members", "M")
    db["members"][member_id] = {"name": name, "email": email, "fines": 0.0}
    return f"Welcome, {name}! Your member ID is {member_id}."


@server.tool()
def member_account(member_id: str) -> str:
    """Show a member's fines and current loans."""
    if not (member := db["members"].get(member_id)):
        return f"Sorry, there is no member with ID {member_id}."
    loans = [f'"{db["books"][x["book"]]["title"]}" ({key}, due {x["due"]})' for key, x in loans_of(member_id).items()]
    text = f"{member['name']} <{member['email']}> owes ${member['fines']:.2f}. "
    return text + (f"On loan: {'; '.join(loans)}." if loans else "Nothing on loan.")


@server.tool()
def check_out(book_id: str, member_id: str) -> str:
    """Lend a book to a member."""
    if not (book := db["books"].get(book_id)):
        return f"Sorry, there is no book with ID {book_id}."
    if not (member := db["members"].get(member_id)):
        return f"Sorry, there is no member with ID {member_id}."
    if member["fines"] >= 10:
        return f"{member['name']} owes ${member['fines']:.2f} and must pay before borrowing."
    if len(loans_of(member_id)) >= 3:
        return f"{member['name']} has reached the limit of 3 loans."
    if not book["available"]:
        return f'All copies of "{book["title"]}" are out. You can place a hold.'
    book["available"] -= 1
    book["holds"] = [held for held in book["holds"] if held != member_id]
    loan_id, due = next_id("loans", "L"), str(TODAY + timedelta(21))
    db["loans"][loan_id] = {"book": book_id, "member": member_id, "due": due, "renewals": 0, "returned": False}
    return f'{member["name"]} checked out "{book["title"]}". Loan {loan_id} is due on {due}.'


@server.tool()
def return_book(loan_id: str) -> str:
    """Take a book back, and charge any late fee."""
    if not (loan := db["loans"].get(loan_id)) or loan["returned"]:
        return f"There is no active loan {loan_id}."
    book, late = db["books"][loan["book"]], (TODAY - date.fromisoformat(loan["due"])).days
    loan["returned"] = True
    book["available"] += 1
    if late <= 0:
        return f'"{book["title"]}" was returned on time. Thank you!'
    db["members"][loan["member"]]["fines"] += late * 0.25
    return f'"{book["title"]}" was returned {late} day(s) late. A fine of ${late * 0.25:.2f} was added.'


@server.tool()
def renew_loan(loan_id: str) -> str:
    """Extend a loan by two weeks."""
    if not (loan := db["loans"].get(loan_id)) or loan["returned"]:
        return f"There is no active loan {loan_id}."
    if loan["renewals"] >= 2:
        return f"Loan {loan_id} has already been renewed twice."
    if db["books"][loan["book"]]["holds"]:
        return f"Loan {loan_id} cannot be renewed because another member is waiting."
    loan.update(due=str(date.fromisoformat(loan["due"]) + timedelta(14)), renewals=loan["renewals"] + 1)
    return f"Loan {loan_id} renewed. The new due date is {loan['due']}."


@server.tool()
def place_hold(book_id: str, member_id: str) -> str:
    """Put a member on a book's waiting list."""
    if not (book := db["books"].get(book_id)):
        return f"Sorry, there is no book with ID {book_id}."
    if not (member := db["members"].get(member_id)):
        return f"Sorry, there is no member with ID {member_id}."
    if member_id in book["holds"]:
        return f"{member['name']} is already on the waiting list."
    book["holds"].append(member_id)
    return f'Hold placed. {member["name"]} is number {len(book["holds"])} in line for "{book["title"]}".'


@server.tool()
def pay_fine(member_id: str, amount: float) -> str:
    """Take a payment towards a member's fines."""
    if not (member := db["members"].get(member_id)):
        return f"Sorry, there is no member with ID {member_id}."
    if not 0 < amount <= member["fines"]:
        return f"Cannot accept ${amount:.2f}: the balance is ${member['fines']:.2f}."
    member["fines"] = round(member["fines"] - amount, 2)
    return f"Received ${amount:.2f} from {member['name']}. Remaining balance: ${member['fines']:.2f}."


def errand(rng: random.Random) -> Iterator[tuple[str, dict]]:
    """Serve one visitor at the desk."""
    book_id, member_id, kind = rng.choice(list(db["books"])), rng.choice(list(db["members"])), rng.random()
    row, book = db["books"][book_id], {"book_id": book_id if rng.random() < 0.93 else f"B{rng.randint(1, 99)}"}
    if kind < 0.12:
        first, last = rng.choice(FIRST), rng.choice(LAST)
        email = f"{first}{rng.choice(['', last, last, last])}@example.org".lower()
        yield "register_member", {"name": f"{first} {last}", "email": email}
        member_id = list(db["members"])[-1]
    member = {"member_id": member_id if rng.random() < 0.94 else f"M{rng.randint(20, 99)}"}
    if kind < 0.45:
        words = [row["title"], row["author"], row["title"].split()[-1].lower(), row["author"].split()[-1], "poetry"]
        yield rng.choice([("search_books", {"query": rng.choice(words)})] * 2 + [("book_details", book)])
        waits = not row["available"] or rng.random() < 0.15
        if not waits or rng.random() < 0.5:
            yield "check_out", book | member
        for _ in range(waits * rng.choice([1, 1, 2])):
            yield "place_hold", book | rng.choice([member, {"member_id": rng.choice(list(db["members"]))}])
    elif kind < 0.9:
        loan_id, loan = rng.choice(list(db["loans"].items()))
        book, member, account = {"book_id": loan["book"]}, {"member_id": loan["member"]}, db["members"][loan["member"]]
        if rng.random() < 0.6:
            yield "member_account", member
        if rng.random() < 0.1:
            yield "place_hold", book | {"member_id": member_id}
        for tool in rng.choice([["return_book"]] * 3 + [["renew_loan"]] * 2 + [["renew_loan", "return_book"]]):
            yield tool, {"loan_id": loan_id if rng.random() < 0.95 else loan["book"]}
        if rng.random() < (0.7 if account["fines"] else 0.05):
            yield "pay_fine", member | {"amount": rng.choice([account["fines"], account["fines"], 0.5, 1, 5])}
    else:
        yield "book_details", book
        yield "withdraw_book", book
    yield from rng.sample([("member_account", member), ("book_details", book)], rng.choice([0, 1, 1, 2]))


if __name__ == "__main__":
    reset()
    server.run()
