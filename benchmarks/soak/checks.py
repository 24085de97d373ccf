"""The run's verdicts, as plain functions of what was measured. Each returns what is wrong."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from benchmarks.soak.sites import Sale
from gateway.payments.ledger import LEASE
from gateway.payments.model import Payment, PaymentState

Rest = dict[str, int]
MB = 10**6
COUNTED = ("descriptors", "tasks", "processes")
# For caches that fill slowly, and under load also for whatever is in flight.
MEMORY_ROOM = {"memory": 15 * MB, "busy memory": 60 * MB}
# Among faults, each quantile of latency may be this many times its calm value, plus these seconds.
LATENCY_ROOM = {0.5: (2, 0.002), 0.99: (2, 0.05)}
_CRASH = re.compile(r"Traceback|never retrieved|never awaited|Task was destroyed|Fatal error")


def flat(rests: Sequence[Rest], key: str) -> list[str]:
    first, last = rests[0][key], rests[-1][key]
    room = MEMORY_ROOM.get(key, 0)
    return [f"{key} grew from {first:,} to {last:,}"] if last > first + room else []


def nothing_left(rests: Sequence[Rest], key: str) -> list[str]:
    most = max(rest[key] for rest in rests)
    return [f"{most} {key} stayed with no traffic"] if most else []


def quantile(values: Sequence[float], share: float) -> float:
    return sorted(values)[int(share * (len(values) - 1))]


def latency(calm: Sequence[float], stormy: Sequence[float]) -> list[str]:
    if not (calm and stormy):
        return ["the run was too short to time requests both with faults and without"]
    return [
        f"p{share * 100:.0f} rose from {before * 1000:.1f} ms to {after * 1000:.1f} ms"
        for share, (times, plus) in LATENCY_ROOM.items()
        if (after := quantile(stormy, share)) > (before := quantile(calm, share)) * times + plus
    ]


def answers(failures: Sequence[str], endings: Mapping[str, Counter[str]]) -> list[str]:
    never = [name for name, counts in endings.items() if not counts["as expected"]]
    return [f"{count} × {failure}" for failure, count in Counter(failures).most_common()] + [
        f"{name} never ran to its end" for name in never
    ]


def quiet(output: str) -> list[str]:
    found = _CRASH.search(output)
    if not found:
        return []
    start = output.rfind("\n", 0, max(0, found.start() - 1)) + 1
    return [f"{len(_CRASH.findall(output))} logged; the first:\n{output[start : start + 4000]}"]


def ledger(
    rows: Sequence[Payment], sales: Collection[Sale], delivered: Collection[str], now: float
) -> list[str]:
    """An unknown payment may be one that the seller never got. No other difference is allowed."""
    counted = {row.nonce: row for row in rows if row.state is not PaymentState.VOID}
    nonces, charges = {sale.nonce for sale in sales}, Counter(sale.path for sale in sales)
    faults = [] if sales else ["nothing was bought"]
    for sale in sales:
        if not (row := counted.get(sale.nonce)):
            faults.append(f"the seller was paid for {sale.path}, and the ledger does not count it")
        elif row.amount.micros != sale.micros:
            faults.append(f"{row.id} is for {row.amount.micros}, but the seller got {sale.micros}")
    for row in rows:
        if row.state is PaymentState.PAID and row.nonce not in nonces:
            faults.append(f"{row.id} is marked paid, and the seller never got it")
        # One lease to lapse, and another for the gateway to notice.
        if (
            row.state in (PaymentState.RESERVED, PaymentState.SENT)
            and (row.held_until or 0) + LEASE < now
        ):
            faults.append(f"{row.id} was left {row.state}")
    faults += [f"{path} was paid for {n} times" for path, n in charges.items() if n > 1]
    return faults + [f"{path} came with no payment" for path in delivered if not charges[path]]
