"""Prints a simulated Zeek conn.log. At the end, one host scans 400 ports."""

import random

rng = random.Random(0)
START = 1_715_000_000
FLOWS = 12_000
SERVICES = [(443, "ssl", 900)] * 6 + [(80, "http", 400), (53, "dns", 60), (22, "ssh", 3000)]
COLUMNS = {
    "ts": "time",
    "uid": "string",
    "id.orig_h": "addr",
    "id.orig_p": "port",
    "id.resp_h": "addr",
    "id.resp_p": "port",
    "service": "string",
    "duration": "interval",
    "orig_bytes": "count",
    "conn_state": "string",
}


def flow(uid, second, source, target, port, service, size):
    duration = rng.expovariate(0.1) if size else 0
    logged = [f"{START + second - duration:.6f}", uid]  # Zeek writes a flow when it ends
    ends = [source, rng.randint(49_152, 65_535), target, port]
    sent = round(size * rng.lognormvariate(0, 0.5))
    return [*logged, *ends, service, f"{duration:.6f}", sent, "SF" if size else "REJ"]


def ordinary(number):
    refused = rng.randrange(1, 10_000), "-", 0
    service = refused if rng.random() < 0.05 else rng.choice(SERVICES)
    hosts = f"10.0.0.{rng.randrange(2, 60)}", f"198.18.{rng.randrange(8)}.{rng.randrange(1, 20)}"
    return flow(f"C{number}", number / 2, *hosts, *service)


flows = [ordinary(number) for number in range(FLOWS)]
for port in range(1, 401):
    flows.append(flow(f"scan{port}", FLOWS / 2 + port / 10, "10.0.0.9", "198.18.0.5", port, "-", 0))

print(r"#separator \x09")
for row in [["#fields", *COLUMNS], ["#types", *COLUMNS.values()], *flows]:
    print(*row, sep="\t")
