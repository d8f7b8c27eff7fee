"""dashboard_queries.py PORT SINCE DIRECTORY HOST...

Runs each query of the directory's dashboard and alert rules against the Prometheus on that port of
loopback, over the time since SINCE. The hosts must have clusters and devices of the same names.
"""

import http.client
import json
import math
import re
import sys
import time
import urllib.parse

PORT, SINCE, DIRECTORY, *HOSTS = sys.argv[1:]
PERIOD = {"start": SINCE, "end": int(time.time()) - 5}  # later scrapes may still be under way


def ask(path, **parameters):
    connection = http.client.HTTPConnection("127.0.0.1", int(PORT), timeout=120)
    connection.request("GET", f"/api/v1/{path}?{urllib.parse.urlencode(parameters)}")
    reply = json.load(connection.getresponse())
    assert reply["status"] == "success", (parameters, reply)
    return reply["data"]


def expand(query, choices):
    """As Grafana does for variables with several values."""
    query = query.replace("$__rate_interval", "20s")
    return re.sub(r"\$(\w+)", lambda found: "(" + "|".join(choices[found[1]]) + ")", query)


def evaluate(query):
    return ask("query_range", query=query, step=2, **PERIOD)["result"]


def check_variables(variables):
    choices = {}
    for variable in variables:
        if variable["type"] == "datasource":
            continue
        assert variable["multi"] and variable["includeAll"], variable
        selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        series = ask("series", **{"match[]": expand(selector, choices)}, **PERIOD)
        assert {each["instance"] for each in series} == set(HOSTS), (selector, series)
        choices[variable["name"]] = sorted({each[label] for each in series})
    assert list(choices) == ["job", "instance", "cluster", "device"], choices
    return choices


def check_target(target, choices):
    query = target["expr"]
    fleet = evaluate(expand(query, choices))
    for series in fleet:
        labels = {"job", "instance", *re.findall(r"{{(\w+)}}", target["legendFormat"])}
        assert labels <= set(series["metric"]), f"{query} lacks one of {labels}"
    for host in HOSTS:
        own = [series for series in fleet if series["metric"]["instance"] == host]
        values = [float(value) for series in own for _, value in series["values"]]
        assert any(map(math.isfinite, values)), f"{query} has no data for {host}"
        alone = evaluate(expand(query, choices | {"instance": [host]}))
        assert own == alone, f"what {query} gives for {host} depends on the other hosts"


def check_rules():
    rules = [rule for group in ask("rules")["groups"] for rule in group["rules"]]
    for rule in rules:
        assert rule["health"] == "ok", rule
        evaluate(rule["query"])
        selectors = re.findall(r"\b(?:ckptd_\w+|up\b)(?:{[^}]*})?", rule["query"])
        assert selectors, rule
        for selector in selectors:
            assert ask("series", **{"match[]": selector}), f"{rule['name']}: no {selector}"
    with open(f"{DIRECTORY}/alerts.yml") as file:
        assert len(rules) == file.read().count("- alert:")
    return len(rules)


def main():
    with open(f"{DIRECTORY}/grafana.json") as file:
        dashboard = json.load(file)
    choices = check_variables(dashboard["templating"]["list"])
    panels = [panel for panel in dashboard["panels"] if panel["type"] != "row"]
    assert panels
    for panel in panels:
        assert panel["datasource"]["uid"] == "${datasource}" and panel["targets"], panel
        for target in panel["targets"]:
            check_target(target, choices)
    print(f"{len(choices)} variables, {len(panels)} panels and {check_rules()} rules")


main()
