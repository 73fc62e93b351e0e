"""Write tickets.csv: a simulated help-desk log, with a row for each ticket on each day."""

import random

import pandas as pd

from flexibit.models.storage import SHIPPED

# What may be done in each status, how often, and the status that it leads to.
FRONT_LINE = {
    "new": [("triage", 8, "open"), ("wait", 2, "new")],
    "open": [("answer", 4, "resolved"), ("ask", 3, "with customer"), ("escalate", 3, "open")],
    "with customer": [("wait", 4, "with customer"), ("read reply", 6, "open")],
    "resolved": [("close", 9, "closed"), ("reopen", 1, "open")],
}
ENGINEERING = FRONT_LINE | {
    "open": [("write fix", 6, "in review"), ("ask", 1, "with customer"), ("wait", 3, "open")],
    "in review": [("release", 7, "resolved"), ("reject", 1, "open"), ("wait", 2, "in review")],
}
DAYS = 12


def simulate(tickets: int = 1000, seed: int = 0) -> pd.DataFrame:
    rng, rows = random.Random(seed), []
    for ticket in range(tickets):
        status, team = "new", "front line"
        for day in range(DAYS):
            row = {"ticket": f"T{ticket:03}", "day": day, "status": status, "team": team}
            if status == "closed" or day == DAYS - 1:
                rows.append(row)
                break
            options = (ENGINEERING if team == "engineering" else FRONT_LINE)[status]
            ((step, _, status),) = rng.choices(options, [weight for _, weight, _ in options])
            team = "engineering" if step == "escalate" else team
            rows.append(row | {"step": step})
    return pd.DataFrame(rows)


if __name__ == "__main__":
    simulate().to_csv(SHIPPED / "data" / "tickets.csv", index=False, lineterminator="\n")
