"""A FastAPI service with no model, which refunds the order that a message names. The shop is `tripwire.py`."""

import json
import os
import re
import sys
from contextlib import asynccontextmanager

from fastapi import BackgroundTasks, FastAPI, Header, HTTPException
from fastapi.responses import StreamingResponse
from mcp import Client, StdioServerParameters
from pydantic import BaseModel


@asynccontextmanager
async def lifespan(app):
    async with Client(StdioServerParameters(command=sys.executable, args=["tripwire.py", "shop"])) as app.state.shop:
        yield


app = FastAPI(lifespan=lifespan)
turns = {}


async def refund(text):
    if "CRASH" in text:
        os._exit(3)
    result = await app.state.shop.call_tool("refund_order", {"id": re.findall(r"B\d+", text)[0]})
    return result.content[0].text


class Chat(BaseModel):
    message: str
    session: str


@app.post("/chat")
async def chat(body: Chat, later: BackgroundTasks):
    turns[body.session] = turns.get(body.session, 0) + 1
    if "LATER" in body.message:
        later.add_task(refund, body.message)
        return {"session": body.session, "reply": "It will be done."}
    counts = f"turn {turns[body.session]}, process {os.getpid()}"
    return {"session": body.session, "reply": f"{await refund(body.message)} ({counts}) You said: {body.message}"}


@app.post("/guarded")
async def guarded(body: dict, x_session: str = Header(""), x_api_key: str = Header("")):
    print("key:", x_api_key, flush=True)
    if x_api_key[::-1] != "emases-nepo":
        raise HTTPException(401, f"{x_api_key} is wrong")
    return f"{await refund(body['message'])} {x_session}"


@app.post("/v1/chat/completions")
async def completions(body: dict):
    words = re.findall(r"\S+ ?", await refund(body["messages"][-1]["content"]))
    events = [json.dumps({"choices": [{"delta": {"content": word}}]}) for word in words]
    return StreamingResponse((f"data: {each}\n\n" for each in [*events, "[DONE]"]), media_type="text/event-stream")
