"""An aiohttp program. TROUBLE in the environment says what is wrong with it."""

import asyncio
import copy
import os

from aiohttp import web

TROUBLE = os.environ.get("TROUBLE", "")
ORDER = {"items": [{"sku": n, "tags": ["a", "b"]} for n in range(100)]}


async def ask_carrier():
    reader, writer = await asyncio.open_connection("127.0.0.1", 5432)
    await reader.read(1)
    writer.close()


def validate_order(order):
    if TROUBLE == "regression":
        order = copy.deepcopy([order, copy.deepcopy(order)])[0]
    return all("sku" in item for item in order["items"])


async def quote(request):
    if TROUBLE == "network":
        await ask_carrier()
    return web.json_response({"valid": validate_order(ORDER), "order": ORDER})


application = web.Application()
application.router.add_get("/", quote)
web.run_app(application, host="127.0.0.1", port=8080)
