"""The support bot of `chat_service.py` behind FastAPI. It is copied beside that, as `agent.py`."""

from fastapi import FastAPI
from pydantic import BaseModel

from agent import chat

app = FastAPI()


class Turn(BaseModel):
    session_id: str
    customer_id: str
    message: str


class Answer(BaseModel):
    reply: str


@app.post("/chat")
def answer(turn: Turn) -> Answer:
    return Answer(reply=chat(turn.session_id, turn.customer_id, turn.message))
