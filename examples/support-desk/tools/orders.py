"""A stand-in for a shop's database. It reads a call's JSON, and prints its own."""

import json
import sys
from pathlib import Path

ORDERS = {"1001": {"item": "Teapot", "total": "24.00"}, "1002": {"item": "Kettle", "total": "39.50"}}
REFUNDS = Path("refunds.log")


def answer(action: str, number: str) -> dict[str, object]:
    if number not in ORDERS:
        return {"ok": False, "error": f"There is no order {number}"}
    refunded = REFUNDS.exists() and number in REFUNDS.read_text().split()
    if action == "refund":
        if refunded:
            return {"ok": False, "error": f"Order {number} is refunded already"}
        with REFUNDS.open("a") as log:
            print(number, file=log)
    return {**ORDERS[number], "refunded": refunded or action == "refund"}


print(json.dumps(answer(sys.argv[1], str(json.load(sys.stdin)["order"]))))
