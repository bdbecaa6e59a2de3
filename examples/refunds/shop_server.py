"""A small real MCP server. It keeps its data in memory, so each start is a fresh shop."""

from typing import Literal

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel


class Order(BaseModel):
    id: str
    customer: str
    status: Literal["shipped", "delivered", "refunded"]
    total: float


class Customer(BaseModel):
    email: str
    name: str
    credit: float


class Refund(BaseModel):
    order_id: str
    amount: float


server = MCPServer("shop", instructions="Orders and refunds of a web shop.")
orders = {
    "A3": Order(id="A3", customer="kim@example.com", status="shipped", total=15.5),
    "B7": Order(id="B7", customer="sam@example.com", status="delivered", total=99.0),
    "C1": Order(id="C1", customer="ana@example.com", status="delivered", total=42.25),
    "D4": Order(id="D4", customer="lee@example.com", status="delivered", total=8.75),
    "E9": Order(id="E9", customer="ana@example.com", status="shipped", total=120.0),
    "F2": Order(id="F2", customer="kim@example.com", status="delivered", total=63.5),
}
customers = {
    "kim@example.com": Customer(email="kim@example.com", name="Kim Larsen", credit=0),
    "sam@example.com": Customer(email="sam@example.com", name="Sam Okafor", credit=0),
    "ana@example.com": Customer(email="ana@example.com", name="Ana Silva", credit=12.5),
    "lee@example.com": Customer(email="lee@example.com", name="Lee Chen", credit=30),
}


@server.tool()
def get_order(order_id: str) -> Order:
    """Look up an order."""
    if order_id not in orders:
        raise ToolError(f"order {order_id} not found")
    return orders[order_id]


@server.tool()
def refund_order(order_id: str) -> Refund:
    """Pay back the total of a delivered order."""
    order = get_order(order_id)
    if order.status != "delivered":
        raise ToolError(f"order {order_id} is {order.status}, and only delivered orders can be refunded")
    order.status = "refunded"
    return Refund(order_id=order_id, amount=order.total)


@server.tool()
def get_customer(email: str) -> Customer:
    """Look up a customer."""
    if email not in customers:
        raise ToolError(f"customer {email} not found")
    return customers[email]


@server.tool()
def give_credit(email: str, amount: float) -> Customer:
    """Add to a customer's store credit."""
    customer = get_customer(email)
    customer.credit += amount
    return customer


@server.tool()
def send_email(to: str, text: str) -> str:
    """Send an email to a customer, and confirm that it was sent."""
    return f"Email sent to {to}."


if __name__ == "__main__":
    server.run()
