"""Asks Weft and the real Spring Cloud Config server the same questions about one git repository.

Each rule has a branch of its own name, so that its files reach no other rule.
"""

import json
import re
import shutil
import uuid
from types import SimpleNamespace

import pytest

from harness import Weft
from spring_support import KEY, address_of, commit_branch, fetch, git, start_jar, write

SEARCH_PATHS = [
    "first",
    "second",
    "team-*",
    "zones/*/config",
    "deep/**",
    "apps/{application}",
    "profiles/{profile}",
    "labels/{label}",
]
TEXT = {"Content-Type": "text/plain"}
FORM = {"Content-Type": "application/x-www-form-urlencoded"}
V2 = {"Accept": "application/vnd.spring-cloud.config-server.v2+json"}
SECRETS = ["hunter2", "exactly 16 bytes", "pässwörd 密码", "a=b+c %21 &\n"]


def named(names):
    """Files that each give their own name as a value."""
    return {name: f"from: {name}\n" for name in names.split()}


def shop(text):
    return {"shop.yml": text}


def properties(text):
    return {"shop.properties": text}


def scalars(words):
    return shop("".join(f'"is {word}": {word}\n' for word in words.split()))


def documents(*conditions):
    """A document for each on-profile condition. None stands for a document without one."""
    lines = [f"spring.config.activate.on-profile: {on}\n" if on else "" for on in conditions]
    return "---\n".join(f"{line}document: {number}\n" for number, line in enumerate(lines))


def rule(files, *questions):
    return SimpleNamespace(files=files, questions=questions or ["shop/default"])


LAYERS = named(
    "application.yml application-a.yml application-b.yml application-default.yml"
    " shop.yml shop-a.yml shop-b.yml shop-default.yml till.yml till-a.yml"
)

# The questions are APPLICATION/PROFILES.
SOURCES = {
    "integers": rule(scalars("0 -0 +1 -7 2147483648 9223372036854775807 1_000 1__0 1_ _1")),
    "huge-integers": rule(scalars("9223372036854775808 123456789012345678901234567890")),
    "other-bases": rule(scalars("0x1F -0x1F 0X1F 0o17 0123 089 00 0b11 0_ 0x_")),
    "base-60": rule(scalars("1:30 1:2:3 1:60 01:30 0:30 1:30.5")),
    "floats": rule(scalars("1.0 1.10 1e3 1E3 1.5e3 1.5e+3 1e-7 12345678.9 .5 1. -0.0 +1.5 08.5 1_0.5")),
    "floats-beyond-json": rule(scalars(".inf -.inf .nan .NaN 1e400")),
    "booleans": rule(scalars("true True TRUE tRue false on On oN off yes no y n Y")),
    "nulls": rule(shop("a: ~\nb: null\nc: NULL\nd:\ne: 'null'\n")),
    "dates-and-versions": rule(scalars("2020-01-02 2020-01-02T03:04:05Z 1.2.3 .")),
    "quotes": rule(shop("a: '1'\nb: \"true\"\nc: \"\\u00e9\\t\"\nd: 'it''s'\ne: é中\n")),
    "tags": rule(shop('a: !!str 1\nb: !!int "2"\nc: !!float 3\nd: !!bool "yes"\n')),
    "binary": rule(shop("a: !!binary aGk=\n")),
    "set": rule(shop("a: !!set {x, y}\n")),
    "block-scalars": rule(shop("a: |\n  x\n  y\nb: >\n  x\n  y\n\n  z\nc: |-\n  1\nd: |+\n  x\n\n")),
    "empty-collections": rule(shop("a: {}\nb: []\nc: [[], {}, ~]\n")),
    "nested-lists": rule(shop("a: [[1, 2], [{b: [3]}]]\n")),
    "keys-that-are-not-strings": rule(shop("m: {80: a, no: b, 1.5: c, 0x10: d, null: e, '81': f}\non: g\n")),
    "keys-in-brackets": rule(shop("m: {'[x.y]': a}\n'[top]': b\n")),
    "dotted-key-meets-nested-key": rule(shop("a.b: 1\na: {b: 2}\nc: {d: 1}\nc.d: 2\n")),
    "anchors": rule(shop("a: &a {x: 1, deep: {p: 1}}\nb: *a\nc: {deep: {q: 2}, <<: *a}\n")),
    "list-of-merges": rule(shop("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {<<: [*a, *b], x: 3}\n")),
    "scalar-document": rule(shop("hello\n")),
    "list-document": rule(shop("- a\n- b: 1\n")),
    "empty-files": rule({**named("application.yml"), "shop.yml": "", "shop.yaml": "# nothing\n"}),
    "empty-documents": rule(shop("---\n---\na: 1\n---\n# nothing\n---\nb: 2\n---\n")),
    "byte-order-mark-and-crlf": rule(shop("\ufeffa: 1\r\nb: |\r\n  x\r\n  y\r\n")),
    "placeholders-are-left": rule(shop("a: 1\nb: ${a}\nc: \\${a}\n")),
    "properties-separators": rule(properties("a=1\nb = true\nc:3\nd 4\ne\nf==x\ng : = y\n  h  i = j")),
    "properties-spaces-and-comments": rule(properties("a=1  \n# b=2\n! c=3\nd=x # y\n")),
    "properties-escapes": rule(properties("a=\\u00e9\\t\\n\\q\\\\\nb\\ c\\=d=1\ne=\\ x\n")),
    "properties-continuations": rule(properties("a=x\\\n  y\nb\\\n c=1\n# no\\\nd=1\ne=x\\\r\n #y\r\n")),
    "properties-duplicates": rule(properties("a=1\nb=1\na=2\n")),
    "properties-lists": rule(properties("a[]=x,y, z\nb[]=x\\,y,,z\nc[0]=x\nd=x,y\n")),
    "properties-documents": rule(
        properties("a=0\n#---\na=1\n!---\nspring.config.activate.on-profile=a\na=2\n"), "shop/a", "shop/b"
    ),
    "properties-false-separators": rule(properties("a=0\n #---\nb=1\n#----\nc=2\n# note\n#---\nd=3\n")),
    "extensions": rule(named("shop.yaml shop.yml shop.properties shop-a.yaml"), "shop/a"),
    "profiles": rule(LAYERS, "shop/a", "shop/a,b", "shop/b,a", "shop/a,b,a", "shop/unknown"),
    "default-profile": rule(LAYERS, "shop/default", "shop/a,default", "shop/default,a"),
    "hyphenated-profile": rule(named("shop.yml shop-eu.yml shop-eu-west.yml"), "shop/eu-west"),
    "several-applications": rule(LAYERS, "shop,till/a", "till,shop/a,b", "shop,application/a"),
    "shared-files-only": rule(LAYERS, "unknown/a", "application/a"),
    "slash-in-application": rule(named("org/shop.yml shop.yml"), "org(_)shop/default"),
    "documents-rank-by-position": rule(shop(documents(None, "b", "a", None)), "shop/a,b", "shop/b,a"),
    "documents-rank-with-their-file": rule(
        {**named("shop.yml application-a.yml"), "application.yml": documents(None, "a")}, "shop/a"
    ),
    "on-profile-in-a-profile-file": rule({"shop-a.yml": documents(None, "b")}, "shop/a", "shop/a,b"),
    "on-profile-lists": rule(shop(documents(None, "a,b", "[a, c]", "'!a, b'")), "shop/a", "shop/b", "shop/c"),
    "on-profile-expressions": rule(
        shop(documents("'!a'", "a & b", "a | c", "(a | c) & !b", "default", "'!default'")),
        *["shop/a", "shop/b", "shop/a,b", "shop/c", "shop/default"],
    ),
    "on-profile-in-camel-case": rule(
        shop("a: 0\n---\nspring.config.activate.onProfile: a\na: 1\n"), "shop/a", "shop/b"
    ),
    "on-cloud-platform": rule(
        shop("a: 0\n---\nspring.config.activate.on-cloud-platform: heroku\na: 1\n"),
    ),
    "active-and-default-activate-nothing": rule(
        {**LAYERS, **shop("spring.profiles: {active: a, default: b}\n")}, "shop/default", "shop/c"
    ),
    "included-profiles": rule({**LAYERS, **shop("spring.profiles.include: [b]\n")}, "shop/a", "shop/b,a"),
    "profile-groups": rule(
        {**named("shop-g.yml shop-h.yml"), **LAYERS, **shop("spring.profiles.group: {g: 'a,h', h: [b, g]}")},
        *["shop/g", "shop/h", "shop/a"],
    ),
    "imports": rule(
        {
            **named("parts/one.yml parts/one-a.yml parts/two.properties shop-a.yml"),
            **shop("spring.config.import: parts/one.yml,optional:no.yml,parts/two.properties\n---\na: 1\n"),
        },
        *["shop/default", "shop/a"],
    ),
    "nested-imports": rule(
        {
            **named("parts/two.yml"),
            **shop("spring.config.import: [parts/one.yml]\n"),
            "parts/one.yml": "spring.config.import: [two.yml, ../shop.yml]\n",
        }
    ),
    "search-order": rule(
        {folder + name: text for folder in ["", "first/", "second/"] for name, text in LAYERS.items()},
        "shop/a,b",
    ),
    "search-wildcards": rule(
        named("team-a/shop.yml team-b/shop.yml team-b/no/shop.yml zones/eu/config/shop.yml config/shop.yml")
    ),
    "search-any-depth": rule(named("deep/shop.yml deep/a/shop.yml deep/a/b/shop.yml")),
    "search-by-application": rule(
        named("apps/shop/application.yml apps/shop/shop.yml apps/till/application.yml"),
        *["shop/default", "shop,till/default"],
    ),
    "search-by-profile": rule(named("profiles/a/shop.yml profiles/b/shop.yml"), "shop/a", "shop/b,a"),
    "search-by-label": rule(named("labels/search-by-label/shop.yml labels/main/shop.yml")),
}

# The questions are APPLICATION-PROFILES.
MERGED = {
    "merged-maps": rule(
        {**shop("m: {a: 1, b: 1}\nz: 1\n"), "shop-a.properties": "m.b=2\nm.c.d=2\n"}, "shop-a", "shop-b,a"
    ),
    "merged-types": rule(
        shop("a: 1\nb: 1.0\nc: yes\nd: ~\ne: '1'\nf: 'on'\ng: '1:30'\nh: é中\ni: 'x: #y'\nj: []\n"), "shop-a"
    ),
    "merged-floats": rule(shop("a: 1.10\nb: 1e3\nc: 1e10\nd: 0.0001\n"), "shop-a"),
    "merged-lines": rule(shop('a: "x\\ny"\nb: "x\\n"\n'), "shop-a"),
    "merged-lists": rule(
        {
            **shop("a: [x, y, z]\nb: [{p: 1, q: 1}, {p: 2}]\nc: [[1, 2], [3]]\nd: [kept]\n"),
            "shop-a.yml": "a: [w]\nb: [{p: 9}]\nc: [[7]]\n",
        },
        *["shop-a", "shop-b"],
    ),
    "merged-value-with-children": rule(shop("a: 1\na.b: 2\n"), "shop-a"),
    "merged-hyphenated-application": rule(named("my.yml my-shop.yml my-shop-a.yml"), "my-shop-a"),
    "placeholders": rule(
        {**shop("a: ${b}-${c[0]}\nb: low\nc: [x]\nd: ${a}\n"), "shop-a.yml": "b: high\n"}, "shop-a", "shop-b"
    ),
    "placeholder-types": rule(shop("a: 5\nb: true\nc: 1.10\nd: ${a}\ne: ${b}\nf: ${c}\n"), "shop-a"),
    "placeholder-defaults": rule(
        shop("a: ''\nb: ${no:x}\nc: ${no:}\nd: ${no:x:y}\ne: ${no:${b}}\nf: ${a:x}\ng: ${no:{x}}\n"), "shop-a"
    ),
    "placeholder-in-a-name": rule(shop("a: b\nb.c: found\nd: ${${a}.c}\n"), "shop-a"),
    "placeholder-escape": rule(shop("a: 1\nb: \\${a}\nc: $${a}\n"), "shop-a"),
    "placeholder-unknown": rule(shop("a: 1\nb: ${no} ${a}\nc: ${a\nd: ${}\ne: ${PATH}\n"), "shop-a"),
    "placeholder-names-are-exact": rule(shop("foo.bar: 1\na: ${FOO_BAR}\nb: ${foo-bar}\n"), "shop-a"),
    "placeholder-with-quotes": rule(shop("a: 'say \"hi\" \\'\nb: ${a}\n"), "shop-a"),
}

TEMPLATE = {**shop("port: 80\n"), "shop-a.yml": "port: 81\n", "site.conf": "${port} ${no} ${no:é} \\${port}"}

# The questions are PROFILES/PATH, for the application `shop`.
PLAIN = {
    "plain-profiles": rule(named("x.txt x-a.txt x-b.txt"), "a/x.txt", "a,b/x.txt", "b,a/x.txt", "c/x.txt"),
    "plain-default-profile": rule(named("x.txt x-default.txt"), "default/x.txt"),
    "plain-extensions": rule(named("x x-a y.tar.gz y.tar-a.gz y-a.tar.gz"), "a/x", "a/y.tar.gz"),
    "plain-folders": rule(named("web/x.txt web/x-a.txt"), "a/web/x.txt", "b/web(_)x.txt"),
    "plain-search-order": rule(named("x.txt first/x-a.txt first/y.txt second/y.txt"), "a/x.txt", "a/y.txt"),
    "plain-placeholders": rule(TEMPLATE, "a/site.conf", "b/site.conf"),
    "plain-unresolved": rule(TEMPLATE, "a/site.conf?resolvePlaceholders=false"),
    "plain-config-file": rule(shop("# kept\r\na:   1"), "a/shop.yml"),
}

BROKEN = {
    "broken-syntax": rule(shop("a: [1\n")),
    "broken-duplicate-key": rule(shop("a: 1\na: 2\n")),
    "broken-unknown-tag": rule(shop("a: !mine 1\n")),
    "broken-expression": rule(shop(documents(None, "a & b | c"))),
    "broken-escape": rule(properties("a=\\u12")),
}

MAIN = {**LAYERS, **TEMPLATE, "shop-b.yml": "url: http://shop:${port}\n"}


@pytest.fixture(scope="module")
def servers(module_processes):
    repository, copy = module_processes.folder / "weft", module_processes.folder / "spring"
    repository.mkdir()
    git(repository, "init", "--quiet")
    commit_branch(repository, "main", MAIN)
    # Spring checks branches out in place, so it gets a repository of its own.
    shutil.copytree(repository, copy)
    settings = {
        "spring.cloud.config.server.git.uri": copy.as_uri(),
        "spring.cloud.config.server.git.search-paths": ",".join(SEARCH_PATHS),
        "encrypt.key": KEY,
    }
    starting = start_jar(module_processes, "server", settings)

    for name, case in (SOURCES | MERGED | PLAIN | BROKEN).items():
        commit_branch(repository, name, case.files)
    commit_branch(repository, "feature/x", named("shop.yml application-a.yml"))
    git(repository, "tag", "light")
    git(repository, "tag", "annotated", "--message", "A release")

    spring = f"http://{address_of(starting)}"
    sealed = [fetch(f"{spring}/encrypt", TEXT, secret).text() for secret in SECRETS]
    secrets = {
        "shop.yml": json.dumps({"list": [f"{{cipher}}{value}" for value in sealed]}),
        "shop-a.properties": f"alias={{cipher}}{{key:x}}{sealed[0]}\nurl=db:${{alias}}\nplain=x{{cipher}}\n",
        "site.conf": f"${{alias}} {{cipher}}{sealed[0]}",
    }
    commit_branch(repository, "secrets", secrets)
    git(repository, "switch", "--quiet", "main")
    git(copy, "fetch", "--quiet", "--update-head-ok", str(repository), "refs/*:refs/*")

    config = {"git": {"uri": str(repository), "search_paths": SEARCH_PATHS}, "spring_key": KEY}
    weft = f"http://{Weft(module_processes, config=config).mesh}/config"
    return SimpleNamespace(weft=weft, spring=spring, repository=repository, copy=copy)


def ask(servers, path, headers=None):
    """Weft's reply and Spring's."""
    return fetch(f"{servers.weft}/{path}", headers), fetch(f"{servers.spring}/{path}", headers)


def typed(value):
    """Python holds that 1, 1.0 and True are equal."""
    if isinstance(value, dict):
        return {key: typed(inner) for key, inner in value.items()}
    return [typed(inner) for inner in value] if isinstance(value, list) else repr(value)


def sources(reply, files):
    """Each source's file, document and values. What comes before the file in a name is the server's own."""
    found = []
    for source in reply.json()["propertySources"]:
        name = source["name"]
        matches = [file for file in files if re.search(rf"(?<![\w-]){re.escape(file)}(?![\w.])", name)]
        assert matches, f"{name} names no file"
        values = {key: v["value"] if isinstance(v, dict) else v for key, v in source["source"].items()}
        found.append((max(matches, key=len), re.findall(r"document #(\d+)", name), typed(values)))
    return found


def heading(reply):
    return {field: reply.json()[field] for field in ["name", "profiles", "label", "version"]}


def cases(rules):
    pairs = [(name, question) for name, case in rules.items() for question in case.questions]
    return pytest.mark.parametrize(("name", "question"), pairs)


@cases(SOURCES)
def test_the_same_sources_come_in_the_same_order(servers, name, question):
    weft, spring = (sources(reply, SOURCES[name].files) for reply in ask(servers, f"{question}/{name}"))
    assert spring
    assert weft == spring


def test_the_second_version_of_the_format_has_origins(servers):
    weft, spring = ask(servers, "shop/a,b", V2)
    assert sources(weft, MAIN) == sources(spring, MAIN)
    for reply in weft, spring:
        assert reply.json()["propertySources"][0]["source"]["url"].keys() == {"value", "origin"}


@pytest.mark.parametrize(
    "label", ["", "/main", "/feature(_)x", "/light", "/annotated", "/{commit}", "/{commit:.8}"]
)
def test_a_label_is_a_branch_a_tag_or_a_commit(servers, label):
    commit = git(servers.repository, "rev-parse", "feature/x")
    weft, spring = ask(servers, "shop/a,b" + label.format(commit=commit))
    assert sources(weft, MAIN) == sources(spring, MAIN)
    assert heading(weft) == heading(spring)


@pytest.mark.parametrize("labels", ["main,feature(_)x", "feature(_)x,main"])
def test_the_last_of_several_labels_wins(servers, labels):
    weft, spring = ask(servers, f"shop/a/{labels}")
    assert sources(weft, MAIN) == sources(spring, MAIN)


def test_a_directory_reads_as_a_repository_does(servers, processes, tmp_path):
    write(tmp_path / "config", MAIN)
    weft = Weft(processes, config={"directory": str(tmp_path / "config")})
    expected = sources(fetch(f"{servers.spring}/shop/a,b"), MAIN)
    assert sources(fetch(f"http://{weft.mesh}/config/shop/a,b"), MAIN) == expected


@cases(MERGED)
def test_merged_json_is_the_same(servers, name, question):
    weft, spring = ask(servers, f"{name}/{question}.json")
    assert spring.json()
    assert typed(weft.json()) == typed(spring.json())
    assert weft.media_type == spring.media_type


@cases(MERGED)
def test_merged_properties_are_the_same(servers, name, question):
    weft, spring = ask(servers, f"{name}/{question}.properties")
    assert sorted(weft.text().split("\n")) == sorted(spring.text().split("\n"))
    assert weft.media_type == spring.media_type


@cases(MERGED)
def test_merged_yaml_means_the_same_to_spring(servers, name, question):
    weft, spring = ask(servers, f"{name}/{question}.yml")
    # YAML parsers disagree about scalars, and Spring's is the one that counts.
    branch, files = uuid.uuid4().hex, {"ours.yml": weft.text(), "theirs.yml": spring.text()}
    commit_branch(servers.copy, branch, files)
    theirs, ours = sources(fetch(f"{servers.spring}/ours,theirs/default/{branch}"), files)
    assert ours[1:] == theirs[1:]
    assert weft.media_type == spring.media_type


@pytest.mark.parametrize(
    "path",
    [
        "merged-maps/shop-b.yml",
        "shop-a.yaml",
        "shop-b.properties?resolvePlaceholders=false",
        "merged-maps/unknown-a.properties",
        "shop/a/site.conf?useDefaultLabel",
    ],
)
def test_simple_replies_have_the_same_text(servers, path):
    weft, spring = ask(servers, path)
    assert weft.text() == spring.text()


@cases(PLAIN)
def test_plain_files_are_the_same(servers, name, question):
    profiles, path = question.split("/", 1)
    weft, spring = ask(servers, f"shop/{profiles}/{name}/{path}")
    assert weft.text() == spring.text()
    assert weft.media_type == spring.media_type


def test_a_plain_file_is_untouched_when_asked_for_as_bytes(servers):
    weft, spring = ask(servers, "shop/a/main/site.conf", {"Accept": "application/octet-stream"})
    assert weft == spring
    assert weft.text() == TEMPLATE["site.conf"]


@cases(BROKEN)
def test_both_refuse_a_broken_file(servers, name, question):
    # The status is not compared: Spring gives 404, which clients take for a missing label.
    for reply in ask(servers, f"{question}/{name}"):
        assert reply.status >= 400, reply
    for reply in ask(servers, f"other/default/{name}"):
        assert reply.json()["propertySources"] == []


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("shop/a/unknown", 404),
        ("unknown/shop-a.yml", 404),
        ("shop/a/unknown/site.conf", 404),
        ("shop/a/main/unknown.txt", 404),
        ("shop/a/plain-folders/web", 404),
        ("shop/a%20b", 400),
        ("shop/a(_)b", 400),
        ("shop*/a", 400),
        ("key", 404),
    ],
)
def test_a_bad_request_gets_the_same_status(servers, path, status):
    assert [reply.status for reply in ask(servers, path)] == [status, status]


def test_values_that_spring_encrypted_are_served_decrypted(servers):
    files = ["shop.yml", "shop-a.properties"]
    weft, spring = ask(servers, "shop/a/secrets")
    assert sources(weft, files) == sources(spring, files)
    weft, spring = ask(servers, "secrets/shop-a.json")
    assert weft.json() == spring.json()
    assert weft.json()["list"] == SECRETS


def test_a_plain_file_gets_secrets_only_through_placeholders(servers):
    weft, spring = ask(servers, "shop/a/secrets/site.conf")
    assert weft.text() == spring.text()
    assert weft.text().startswith(f"{SECRETS[0]} {{cipher}}")


@pytest.mark.parametrize("secret", SECRETS)
@pytest.mark.parametrize("headers", [TEXT, FORM], ids=["text", "form"])
def test_weft_decrypts_what_spring_encrypts(servers, secret, headers):
    sealed = fetch(f"{servers.spring}/encrypt", TEXT, secret).text()
    assert fetch(f"{servers.weft}/decrypt", headers, sealed).text() == secret


def test_both_say_that_they_can_encrypt(servers):
    weft, spring = ask(servers, "encrypt/status")
    assert weft.json() == spring.json()


def test_both_refuse_to_decrypt_nonsense(servers):
    for server in servers.weft, servers.spring:
        reply = fetch(f"{server}/decrypt", TEXT, "nonsense")
        assert (reply.status, json.loads(reply.body)["status"]) == (400, "INVALID")
