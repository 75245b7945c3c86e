"""Keeps notes for each conversation. Start bridge-server, run this, and try:

bridge-client watch notes.added
bridge-client call notes_add '{"text": "Buy tea"}'
"""

from collections import defaultdict
from typing import Any

from mcp.server.fastmcp import Context, FastMCP
from pydantic import BaseModel

from mcpbridge import Host, caller

server = FastMCP("notes")
host = Host(server, name="notes")
added = host.event("added", description="A note was added.")
notes: defaultdict[str, list[str]] = defaultdict(list)


class Consent(BaseModel):
    sure: bool


@server.tool()
def add(text: str, context: Context[Any, Any, Any]) -> str:
    """Add a note to this conversation's notes."""
    session = caller(context).session
    notes[session].append(text)
    added.emit({"text": text}, session=session)
    return f"{session} has {len(notes[session])} notes."


@server.tool()
async def clear(context: Context[Any, Any, Any]) -> str:
    """Delete this conversation's notes, if the user agrees."""
    session = caller(context).session
    answer = await context.elicit(f"Delete the notes of {session}?", Consent)
    if answer.action != "accept" or not answer.data.sure:
        return "Kept."
    notes.pop(session, None)
    return "Deleted."


if __name__ == "__main__":
    host.run()
