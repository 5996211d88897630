"""The README and docs/ agree with the binary, and with each other."""

import json
import os
import re
import shlex
import signal
import socket
import subprocess
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import cache
from http.client import HTTPConnection
from pathlib import Path
from queue import SimpleQueue
from textwrap import dedent

import pytest
from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet

from harness import PATIENCE, Weft, connect, failing_call, free_port, is_listening, wait_for

ROOT = Path(__file__).resolve().parents[4]
README, DOCS = ROOT / "README.md", ROOT / "docs"
PAGES = [README, *sorted(DOCS.glob("*.md"))]
FENCE = re.compile(r"(?ms)^ *```(\w*)\n(.*?)^ *```$")
OPTION = re.compile(r"(?<![\w-])--?[a-zA-Z][\w-]*")

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(text, language):
    return [dedent(body) for kind, body in FENCE.findall(text) if kind == language]


def prose(text):
    return FENCE.sub("", text)


def spans(text):
    return re.findall(r"`([^`]+)`", prose(text))


def links(text):
    return re.findall(r"\]\(([^)\s]+)\)", prose(text))


def rows(text):
    """The cells of each row of each table."""
    lines = [line for line in prose(text).splitlines() if line.startswith("|")]
    return [[cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in lines]


@cache
def sections(page):
    """The text under each heading with its subsections, by GitHub's anchor. The whole page is under ""."""
    text = page.read_text()
    blanked = FENCE.sub(lambda block: " " * len(block[0]), text)
    headings, found = list(re.finditer(r"(?m)^(#+) (.*)$", blanked)), {"": text}
    for index, heading in enumerate(headings):
        ends = (later.start() for later in headings[index + 1 :] if len(later[1]) <= len(heading[1]))
        anchor = re.sub(r"[^\w -]", "", heading[2].lower()).replace(" ", "-")
        found.setdefault(anchor, text[heading.end() : next(ends, len(text))])
    return found


def follow(page, link):
    """The file and the anchor that a link leads to."""
    path, _, anchor = link.partition("#")
    return (page.parent / path).resolve() if path else page, anchor


def linked_text(page, link):
    target, anchor = follow(page, link)
    return sections(target)[anchor]


def run_weft(*arguments):
    command = [os.environ["WEFT_BIN"], *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)


# Links


@each_page
def test_every_relative_link_and_anchor_resolves(page):
    def resolves(link):
        target, anchor = follow(page, link)
        return target.exists() and (not anchor or anchor in sections(target))

    relative = [link for link in links(page.read_text()) if "://" not in link]
    assert [link for link in relative if not resolves(link)] == []


def test_the_readme_lists_every_page():
    listed = {follow(README, link)[0] for link in links(sections(README)["docs"])}
    assert listed == set(DOCS.glob("*.md"))


# Commands


@dataclass
class Command:
    arguments: list[str]
    # Whether each takes a value.
    options: dict[str, bool]
    needs_subcommand: bool


@pytest.fixture(scope="module")
def commands():
    """All that `--help` shows, by the words after `weft`."""
    found = {}

    def visit(*words):
        shown = run_weft(*words, "--help")
        assert shown.returncode == 0, shown.stderr
        usage = re.search(r"(?m)^Usage: .*$", shown.stdout)[0]
        subcommands = re.search(r"(?s)\nCommands:\n(.*?)\n\n", shown.stdout)
        options = re.findall(r"(?m)^ {2,6}(?:(-\w), )?(--[\w-]+)( <)?", shown.stdout)
        found[words] = Command(
            arguments=re.findall(r"(?m)^  [<\[]([A-Z_]+)[>\]]", shown.stdout),
            options={name: bool(value) for *names, value in options for name in names if name},
            needs_subcommand=bool(subcommands) and usage.endswith("<COMMAND>"),
        )
        for name in re.findall(r"(?m)^  (?!help )(\S+)", subcommands[1] if subcommands else ""):
            visit(*words, name)

    visit()
    return found


def test_the_reference_has_exactly_the_commands_arguments_and_options_of_the_help(commands):
    page = DOCS / "commands.md"

    def options_under(link):
        return {option for row in rows(linked_text(page, link)) for option in OPTION.findall(row[0])}

    documented = {}
    for synopses, options, *_ in rows(page.read_text()):
        for synopsis in spans(synopses):
            if synopsis.split()[0] == "weft":
                named = set(OPTION.findall(" ".join(spans(options))))
                named = named.union(*map(options_under, ["#every-command", *links(options)]))
                words = tuple(re.findall(r" ([a-z][a-z-]*)", synopsis))
                documented[words] = re.findall(r"[A-Z_]+", synopsis), named

    assert documented == {
        words: (command.arguments, set(command.options))
        for words, command in commands.items()
        if not (words and command.needs_subcommand)
    }


def invocations(script):
    """The words after each `weft` that a shell would run, also behind variables, pipes and `kubectl exec`."""
    start = r"(?:^|[|;&(]|\s--\s)\s*(?:[A-Z_]+=\S*\s+)*weft\s"
    for line in script.replace("\\\n", " ").splitlines():
        line = re.sub(r"(^|\s)#.*", "", line)
        for found in re.finditer(start, line):
            yield shlex.split(re.match(r"""(?:'[^']*'|"[^"]*"|[^|;&<>)])*""", line[found.end() :])[0])


def fault_in(words, commands):
    path, given, rest = (), 0, iter(words)
    for word in rest:
        command = commands[path]
        if word == "--":
            break
        if OPTION.match(word):
            name, has_value, _ = word.partition("=")
            if name not in command.options:
                return f"no option {name}"
            if command.options[name] and not has_value:
                next(rest, None)
        elif not given and (*path, word) in commands:
            path = (*path, word)
        elif command.arguments:
            given += 1
        else:
            return f"no command or argument {word}"
    return None


def test_a_wrong_command_line_is_noticed(commands):
    script = "A=b weft statsu | cat\nx=$(weft queue pop a --cuont 2)\nkubectl exec a -- weft backup - > b"
    faults = [fault_in(words, commands) for words in invocations(script)]
    assert faults == ["no command or argument statsu", "no option --cuont", None]


def test_examples_name_only_commands_and_options_that_exist(commands):
    examples = []
    for page in PAGES:
        text = page.read_text()
        # The reference's synopses are checked above, and the other text is a constant of a stored format.
        inline = [span.replace("\n", " ") for span in spans(text) if page.name != "commands.md"]
        inline = [span for span in inline if span != "weft key ring 1"]
        for script in blocks(text, "sh") + inline:
            examples += [(page.name, words) for words in invocations(script)]
    assert len(examples) > 100
    assert [(*example, fault) for example in examples if (fault := fault_in(example[1], commands))] == []


# Settings

ANY_NAME, ITEM, UNKNOWN = "any", "[]", "unknown-key"
# The places that share the keys of a policy or a route, in the order of their columns in settings.md.
PLACES = [("services", ANY_NAME), ("gateway", "defaults"), ("gateway", "routes", ITEM)]


def within_place(path):
    """The rest of a path under one of PLACES."""
    return next((path[len(place) :] for place in PLACES if path[: len(place)] == place), ())


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    """The path of every key that `weft check` takes. The error for an unknown key lists the known ones."""
    file, found, seen = tmp_path_factory.mktemp("settings") / "weft.yaml", set(), set()

    def expected_at(path):
        value = {UNKNOWN: 1}
        for key in reversed(path):
            value = [value] if key == ITEM else {key: value}
        file.write_text(json.dumps(value))
        _, _, expected = run_weft("check", file).stderr.partition(f"`{UNKNOWN}`, expected")
        return spans(expected)

    def visit(path):
        for inner in (path, (*path, ITEM), (*path, ANY_NAME)):
            if keys := expected_at(inner):
                for child in ((*inner, key) for key in keys):
                    found.add(child)
                    if (shared := within_place(child)) not in seen:
                        seen.update([shared] if shared else [])
                        visit(child)
                return

    visit(())
    return found


def spelled(path):
    return ".".join(path).replace(f".{ITEM}", ITEM)


def rows_by_key(anchor):
    return {key: row for row in rows(sections(DOCS / "settings.md")[anchor]) for key in spans(row[0])}


def test_the_walk_reaches_keys_in_lists_and_under_names(settings):
    deep = {"queue.topics.any.backoff.max", "services.any.retry.wait.kind", "gateway.routes[].fallback.to"}
    assert deep <= set(map(spelled, settings))


def test_every_setting_has_a_row_or_is_in_the_section_that_its_row_links_to(settings):
    top, shared = rows_by_key("keys"), rows_by_key("policies-and-routes")

    def is_documented(path):
        table, path = (shared, within_place(path)) if within_place(path) else (top, path)
        if any(re.match(rf"{re.escape(spelled(path))}($|[.\[])", key) for key in table):
            return True
        above = (table.get(spelled(path[:length])) for length in reversed(range(len(path))))
        row = " ".join(next(filter(None, above), []))
        texts = [row, *(linked_text(DOCS / "settings.md", link) for link in links(row))]
        return any(path[-1] in re.findall(r"\w+", span) for text in texts for span in spans(text))

    assert sorted(spelled(path) for path in settings if not is_documented(path)) == []


def test_every_row_of_the_settings_is_a_key_in_the_places_that_it_names(settings):
    assert set(rows_by_key("keys")) - set(map(spelled, settings)) == set()
    shared = rows_by_key("policies-and-routes")
    stated = {key: [cell == "yes" for cell in row[1:4]] for key, row in shared.items()}
    assert stated == {key: [(*place, key) in settings for place in PLACES] for key in shared}


# The README


def test_the_readmes_commands_run_and_print_what_it_says(processes, server_command):
    """A comment below a command is its output, in which `…` stands for any text."""
    start = README.read_text().partition("\n## Limits")[0]
    steps = re.findall(r"(?m)^([^#\n].*)\n(?:# (.*)\n)?", "".join(blocks(start, "sh")))
    (install, _), (up, _), *steps = steps
    assert install.startswith("cargo install ") and (ROOT / install.split()[-1] / "Cargo.toml").exists()
    assert up.split()[:2] == ["weft", "up"]

    weft, port = Weft(processes, *up.split()[2:]), free_port()
    processes.start(*server_command("orders", port))
    wait_for("the user's own server", lambda: is_listening(port))
    addresses = {
        "localhost:8080": weft.gateway,
        "localhost:7400": weft.mesh,
        "127.0.0.1:50051": f"127.0.0.1:{port}",
    }
    programs = processes.folder / "bin"
    programs.mkdir()
    (programs / "weft").symlink_to(weft.binary)
    variables = {"PATH": f"{programs}:{os.environ['PATH']}", "WEFT_MESH": weft.mesh, "no_proxy": "*"}

    assert any(said for _, said in steps)
    for line, said in steps:
        for default, actual in addresses.items():
            line = line.replace(default, actual)
        if line.endswith("&"):
            processes.start("bash", "-c", f"exec {line.removesuffix('&')}", variables=variables)
            weft.wait_for_route("orders.Orders")
            continue
        shell = processes.start("bash", "-o", "pipefail", "-c", f"({line}) > output", variables=variables)
        assert shell.child.wait(PATIENCE) == 0, line
        shell.stop()
        printed = " ".join((processes.folder / "output").read_text().split())
        assert re.fullmatch(".*".join(map(re.escape, (said or "…").split("…"))), printed), line


# Metrics


def get(address, path):
    with closing(HTTPConnection(address, timeout=PATIENCE)) as connection:
        connection.request("GET", path)
        return connection.getresponse().read().decode()


def reject_an_xds_update(weft):
    """The fields of a DiscoveryRequest are its node (2), names (3), type (4), nonce (5) and error (6)."""

    def field(number, content):
        return bytes([number << 3 | 2, len(content)]) + content

    request = field(3, b"echo") + field(4, b"type.googleapis.com/envoy.config.listener.v3.Listener")
    method = "/envoy.service.discovery.v3.AggregatedDiscoveryService/StreamAggregatedResources"
    requests = SimpleQueue()
    with connect(weft.mesh) as channel:
        requests.put(field(2, field(1, b"docs")) + request)
        replies = channel.stream_stream(method)(iter(requests.get, None), timeout=PATIENCE)
        [nonce] = [
            one.data for one in UnknownFieldSet(Empty.FromString(next(replies))) if one.field_number == 5
        ]
        requests.put(request + field(5, nonce) + field(6, field(2, b"refused")))
        wait_for("the rejection", lambda: "weft_xds_rejections" in get(weft.admin, "/metrics"))
        requests.put(None)


def refresh_a_spring_application(weft):
    """Nothing listens at its address, but a refresh that fails is counted too."""

    def publish(value):
        (weft.processes.folder / "config/shop.yml").write_text(f"a: {value}")
        wait_for("the config", lambda: f"a: {value}" in get(weft.mesh, "/config/shop-default.properties"))

    weft.start("register", "shop", f"127.0.0.1:{free_port()}", "--protocol", "http", "--check", "none")
    wait_for("the application", lambda: weft.resolve("shop"))
    publish(1)
    publish(2)


def test_the_table_of_metrics_has_exactly_those_that_are_exported(processes):
    (processes.folder / "config").mkdir()
    connections = 32
    weft = Weft(
        processes,
        "--demo",
        limits={"connections": connections},
        config={"directory": "config", "refresh_spring": True},
        gateway={"access_log": "access.log"},
    )
    # Counters with labels appear after their first event.
    get(weft.mesh, "/eureka/apps")
    failing_call(weft.gateway, "weft.user.v1.UserService/Login", {"username": "nobody", "password": "wrong"})
    reject_an_xds_update(weft)
    refresh_a_spring_application(weft)
    weft.process.child.send_signal(signal.SIGHUP)
    with ExitStack() as held:
        for _ in range(connections + 1):
            held.enter_context(socket.create_connection(tuple(weft.gateway.split(":"))))
        wait_for("a refusal", lambda: "over_limit" in get(weft.admin, "/metrics"))

    table = rows(sections(DOCS / "observability.md")["metrics"])
    documented = {name for row in table for name in spans(row[0])}
    # It needs PostgreSQL. The telemetry tests, which have one, find it by the alert that reads it.
    documented.remove("weft_stale")

    def exported():
        names = re.findall(r"(?m)^# TYPE (\S+)", get(weft.admin, "/metrics"))
        by_port = {name: re.sub(r"^weft_(gateway|mesh|admin)_", "weft_PORT_", name) for name in names}
        return {general if general in documented else name for name, general in by_port.items()}

    # The comparison below says more than a timeout would.
    with suppress(AssertionError):
        wait_for("every metric", lambda: exported() >= documented)
    assert exported() == documented
