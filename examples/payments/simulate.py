"""Prints simulated card payments as JSON lines. Near the end, one stolen card is run through."""

import json
import random
from datetime import UTC, datetime, timedelta

rng = random.Random(0)
START = datetime(2024, 5, 6, tzinfo=UTC)
PAYMENTS = 12_000
# Each card has its own habits, so that no amount is unusual in itself.
CARDS = {f"99990{n % 4}{n:010}": rng.lognormvariate(3.3, 0.9) for n in range(600)}


def payment(name, minute, card, usual):
    items = rng.randint(1, 4)
    return {
        "id": name,
        "time": (START + timedelta(minutes=minute)).isoformat(timespec="seconds"),
        "card": {"number": card, "present": rng.random() < 0.6},
        "merchant": f"shop-{rng.randrange(40)}",
        "items": items,
        "amount": round(items * usual * rng.lognormvariate(0, 0.3), 2),
    }


ordinary = [payment(f"p{n}", 2.5 * n, *rng.choice([*CARDS.items()])) for n in range(PAYMENTS)]
stolen = [payment(f"stolen{n}", 2.5 * PAYMENTS + 3 * n, *[*CARDS.items()][7]) for n in range(12)]
for record in ordinary + stolen:
    print(json.dumps(record))
