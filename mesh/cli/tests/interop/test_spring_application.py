"""A real Spring Boot application, which knows nothing of Weft but its URL."""

import pytest

from harness import PATIENCE, Weft, wait_for
from spring_support import KEY, address_of, fetch, start_jar, write

# "hunter2" under KEY, in Spring's format.
SEALED = "f2e74282b181d101cfb0e21cf4524f49d8930220124057931da7cf4d6f4c5d2f"
ADMIN_TOKEN = "the-secret-of-the-admin-in-these-tests"
SHOP_TOKEN = "the-secret-of-the-shop-in-these-tests"
SHOP = f"""\
greeting: hello
password: '{{cipher}}{SEALED}'
url: https://${{host}}/shop
shop.regions: [north, south, west]
---
spring.config.activate.on-profile: dev
debug-level: 0x10
---
spring.config.activate.on-profile: prod
audited: true
"""
FILES = {
    "application.yml": "greeting: shared\ncurrency: €\nhost: example.com\n",
    "application-dev.properties": "host=dev.example.com\n",
    "shop.yml": SHOP,
    "shop-dev.yml": "shop.regions: [east]\n",
}


@pytest.fixture
def config(tmp_path):
    write(tmp_path / "config", FILES)
    return {"directory": str(tmp_path / "config"), "spring_key": KEY}


@pytest.fixture
def guarded(processes, config):
    tokens = [
        {"name": "ops", "kind": "admin", "secret": ADMIN_TOKEN},
        {"name": "shop", "kind": "service", "secret": SHOP_TOKEN},
    ]
    return Weft(processes, config=config, require_tokens=True, tokens=tokens)


def start_shop(weft, profile=None, token=None):
    user = f"anyone:{token}@" if token else ""
    settings = {
        "spring.application.name": "shop",
        "spring.config.import": f"configserver:http://{user}{weft.mesh}/config",
    }
    return start_jar(
        weft.processes, "app", settings | ({"spring.profiles.active": profile} if profile else {})
    )


def value(app, key):
    reply = fetch(f"http://{app}/property?key={key}")
    return None if reply.status == 404 else reply.text()


def regions(app):
    return fetch(f"http://{app}/regions").json()


def test_it_starts_with_the_values_of_its_profile(processes, config):
    app = address_of(start_shop(Weft(processes, config=config), profile="dev"))
    expected = {
        "greeting": "hello",
        "currency": "€",
        "url": "https://dev.example.com/shop",
        "password": "hunter2",
        "debug-level": "16",
        "audited": None,
    }
    assert {key: value(app, key) for key in expected} == expected
    assert regions(app) == ["east"]


def test_its_token_is_the_basic_password(guarded):
    app = address_of(start_shop(guarded, profile="dev", token=SHOP_TOKEN))
    assert value(app, "password") == "hunter2"
    assert regions(app) == ["east"]


@pytest.mark.parametrize("token", [None, "not-a-token"])
def test_it_does_not_start_without_its_token(guarded, token):
    shop = start_shop(guarded, token=token)
    shop.child.communicate(timeout=PATIENCE)
    assert shop.child.returncode != 0
    assert "HttpClientErrorException$Unauthorized" in shop.log.read_text()


def test_a_publish_reaches_it_with_no_other_action(processes, config, tmp_path):
    weft = Weft(processes, config={**config, "refresh_spring": True})
    app = address_of(start_shop(weft))
    weft.start("register", "shop", app, "--protocol", "http", "--check", "http:/actuator/health")
    wait_for("the application to be in rotation", lambda: app in weft.resolve("shop"))
    assert value(app, "greeting") == "hello"
    assert regions(app) == ["north", "south", "west"]

    write(tmp_path, {"new.yml": SHOP.replace("hello", "welcome").replace("west", "centre")})
    publish = weft.start("config", "publish", "shop.yml", "--file", tmp_path / "new.yml")
    publish.child.communicate(timeout=PATIENCE)
    assert publish.child.returncode == 0, publish.log.read_text()

    wait_for("the new greeting", lambda: value(app, "greeting") == "welcome")
    wait_for("the list to be bound again", lambda: regions(app) == ["north", "south", "centre"])
    assert value(app, "password") == "hunter2"
